/* Rewriting PTX for the setting `overlap`. */
#include "backends/cuda/overlap.h"
#include "backends/cuda/ptx_scanner.h"

/* A small grid also lets its successor's blocks take the room that it leaves free. They only wait,
 * and so cannot end before this kernel has. A large grid needs that room itself. */
static const char prologue[] = "\n\t{\n"
                               "\t.reg .pred %hk_small;\n"
                               "\t.reg .b32 %hk_a, %hk_b;\n"
                               "\t.reg .b64 %hk_blocks, %hk_most;\n"
                               "\tmov.u32 %hk_a, %nctaid.y;\n"
                               "\tmov.u32 %hk_b, %nctaid.z;\n"
                               "\tmul.lo.u32 %hk_a, %hk_a, %hk_b;\n"
                               "\tmov.u32 %hk_b, %nctaid.x;\n"
                               "\tmul.wide.u32 %hk_blocks, %hk_a, %hk_b;\n"
                               "\tmov.u32 %hk_a, %nsmid;\n"
                               "\tmul.wide.u32 %hk_most, %hk_a, 2;\n"
                               "\tsetp.le.u64 %hk_small, %hk_blocks, %hk_most;\n"
                               "\t@%hk_small griddepcontrol.launch_dependents;\n"
                               "\tgriddepcontrol.wait;\n"
                               "\t}\n";

/* The first is the source's own handling of an early start. The others read through caches that
 * only the start of a kernel is known to clear. */
static bool is_unsafe(const hk_ptx_scanner *s) {
  static const char *const words[] = {"griddepcontrol", ".const", "ldu",     "tex",
                                      "tld4",           "suld",   ".tensor", ".tensormap"};
  for (size_t i = 0; i < HK_LENGTH(words); i++)
    if (hk_ptx_is(s, words[i]))
      return true;
  return false;
}

bool hk_cuda_ptx_make_waiting(hk_cuda_span ptx, hk_text *out) {
  hk_ptx_scanner s = {.at = ptx.data, .end = ptx.data + ptx.size};
  const char *copied = ptx.data;
  bool awaits_body = false;
  while (hk_ptx_advance(&s)) {
    if (is_unsafe(&s))
      return false;
    if (hk_ptx_is(&s, ".entry")) {
      awaits_body = true;
    } else if (awaits_body && hk_ptx_is(&s, "{")) {
      hk_text_append(out, copied, (size_t)(s.at - copied));
      hk_text_puts(out, prologue);
      copied = s.at;
      awaits_body = false;
    } else if (awaits_body && (hk_ptx_is(&s, ".func") || hk_ptx_is(&s, "="))) {
      return false; /* that kernel was only declared, as one that is launched from the device is */
    } else if (hk_ptx_is(&s, ".nc")) {
      /* The assembler may move a load that is marked as read-only above the wait. */
      hk_text_append(out, copied, (size_t)(s.token.data - copied));
      copied = s.at;
    }
  }
  hk_text_append(out, copied, (size_t)(s.end - copied));
  return true;
}
