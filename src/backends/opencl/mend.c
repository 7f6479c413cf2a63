#include "backends/opencl/mend.h"

#include <string.h>

static bool holds(const char *record, size_t size, const char *text) {
  return memmem(record, size, text, strlen(text)) != NULL;
}

/* Either a list that has only its name, or the record of a kernel that counts no parameters. */
static bool describes_nothing(const char *record, size_t size) {
  return holds(record, size, "{\n\t\"cl_kernel_arg_") &&
         (!holds(record, size, ",\n") || holds(record, size, "\n\t.b32 0,\n"));
}

/* Records name each other by numbers, which need not be consecutive. */
bool hk_opencl_ptx_mend(const char *ptx, hk_text *out) {
  bool mended = false;
  const char *record = strstr(ptx, "\n.metadata_section"), *end;
  while (record && (record = strstr(record, "\n.metadata ")) && (end = strstr(record, "\n}"))) {
    end += 2;
    if (describes_nothing(record, (size_t)(end - record))) {
      hk_text_append(out, ptx, (size_t)(record - ptx));
      ptx = end;
      mended = true;
    }
    record = end;
  }
  hk_text_puts(out, ptx);
  return mended;
}
