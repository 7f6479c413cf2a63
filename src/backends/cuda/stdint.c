/* <stdint.h> for NVRTC. The types are those that <cuda/std/cstdint> declares there, so that a
 * source may include both: 64 bits are `long long`, and the fast types are the exact ones. */
#include <stdio.h>

#include "backends/cuda/headers.h"
#include "base/error.h"

typedef struct width {
  int bits;
  const char *type, *max, *unsigned_max, *suffix, *unsigned_suffix;
} width;

static const width widths[] = {
    {8, "char", "127", "255", "", ""},
    {16, "short", "32767", "65535", "", ""},
    {32, "int", "2147483647", "4294967295U", "", "##U"},
    {64, "long long", "9223372036854775807LL", "18446744073709551615ULL", "##LL", "##ULL"},
};

/* `name` is what follows "int" in the types' names, and `macro` what follows "INT". */
static void declare_types(const width *w, const char *name, const char *macro, hk_text *out) {
  hk_text_printf(out, "typedef signed %s int%s_t;\ntypedef unsigned %s uint%s_t;\n", w->type, name,
                 w->type, name);
  hk_text_printf(out,
                 "#ifndef INT%s_MAX\n#define INT%s_MAX %s\n#endif\n"
                 "#ifndef INT%s_MIN\n#define INT%s_MIN (-%s - 1)\n#endif\n"
                 "#ifndef UINT%s_MAX\n#define UINT%s_MAX %s\n#endif\n",
                 macro, macro, w->max, macro, macro, w->max, macro, macro, w->unsigned_max);
}

static void declare_constants(const width *w, const char *macro, hk_text *out) {
  hk_text_printf(out,
                 "#ifndef INT%s_C\n#define INT%s_C(value) value%s\n#endif\n"
                 "#ifndef UINT%s_C\n#define UINT%s_C(value) value%s\n#endif\n",
                 macro, macro, w->suffix, macro, macro, w->unsigned_suffix);
}

static void declare_width(const width *w, hk_text *out) {
  static const char *const families[][2] = {{"_least", "_LEAST"}, {"_fast", "_FAST"}, {"", ""}};
  char name[16], macro[16];
  for (size_t i = 0; i < HK_LENGTH(families); i++) {
    snprintf(name, sizeof name, "%s%d", families[i][0], w->bits);
    snprintf(macro, sizeof macro, "%s%d", families[i][1], w->bits);
    declare_types(w, name, macro, out);
  }
  declare_constants(w, macro, out);
}

hk_status hk_cuda_headers_add_stdint(hk_cuda_headers *headers) {
  static const char *const limits[][2] = {
      {"PTRDIFF_MIN", "(-9223372036854775807L - 1)"},
      {"PTRDIFF_MAX", "9223372036854775807L"},
      {"SIZE_MAX", "18446744073709551615UL"},
      {"SIG_ATOMIC_MIN", "INT32_MIN"},
      {"SIG_ATOMIC_MAX", "INT32_MAX"},
      {"WCHAR_MIN", "(L'\\0' - 1 > 0 ? 0 : INT32_MIN)"},
      {"WCHAR_MAX", "(L'\\0' - 1 > 0 ? 0xffffffffLL : INT32_MAX)"},
      {"WINT_MIN", "0U"},
      {"WINT_MAX", "UINT32_MAX"},
  };
  hk_text text = {0};
  hk_text_puts(&text, "#ifndef __hk_stdint_h\n#define __hk_stdint_h\n");
  for (size_t i = 0; i < HK_LENGTH(widths); i++)
    declare_width(&widths[i], &text);
  const width *widest = &widths[HK_LENGTH(widths) - 1];
  declare_types(widest, "ptr", "PTR", &text);
  declare_types(widest, "max", "MAX", &text);
  declare_constants(widest, "MAX", &text);
  for (size_t i = 0; i < HK_LENGTH(limits); i++)
    hk_text_printf(&text, "#ifndef %s\n#define %s %s\n#endif\n", limits[i][0], limits[i][0],
                   limits[i][1]);
  /* <cuda/std/cstdint> defines these macros again, with equal values in other words. */
  hk_text_puts(&text, "#if __has_include(<cuda/std/cstdint>) && !defined(_CUDA_STD_CSTDINT)\n"
                      "#pragma nv_diag_suppress 47\n#endif\n#endif\n");
  hk_status status =
      text.failed ? hk_fail_memory() : hk_cuda_headers_add(headers, "stdint.h", text.data);
  hk_text_free(&text);
  return status;
}
