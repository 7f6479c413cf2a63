#include "x86.h"

#include <string.h>

/* What follows each opcode, sixteen opcodes to a row:
 *   .  nothing              m  ModRM                  p  it is a prefix
 *   b  1 byte               B  ModRM and 1 byte       x  it is unknown
 *   z  2 or 4 bytes         Z  ModRM and 2 or 4       s  it is a string instruction
 *   v  2, 4 or 8 bytes      a  an address             e  3 bytes
 *   j  a 1-byte distance    J  a 4-byte distance      g  as B or Z for `test`, and else as m */
static const char first_map[] = "mmmmbzxxmmmmbzxx"
                                "mmmmbzxxmmmmbzxx"
                                "mmmmbzpxmmmmbzpx"
                                "mmmmbzpxmmmmbzpx"
                                "pppppppppppppppp"
                                "................"
                                "xxxmppppzZbB...."
                                "jjjjjjjjjjjjjjjj"
                                "BZxBmmmmmmmmmmmm"
                                "..........x....."
                                "aaaassssbzssssss"
                                "bbbbbbbbvvvvvvvv"
                                "BBx.xxBZe.xx.bxx"
                                "mmmmxxx.mmmmmmmm"
                                "jjjjbbbbJJxj...."
                                "p.pp..gg......mm";

/* The opcodes that follow 0x0f. */
static const char second_map[] = "mmmmx.....x.xm.x"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmxxxxmmmmmmmm"
                                 "....xxx.xxxxxxxx"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm"
                                 "BBBBmmm.xmxxmmmm"
                                 "JJJJJJJJJJJJJJJJ"
                                 "mmmmmmmmmmmmmmmm"
                                 "...mBmxx...mBmmm"
                                 "mmmmmmmmmmBmmmmm"
                                 "mmBmBBBm........"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm";

enum { REX_W = 8 };

typedef struct reader {
  const uint8_t *code;
  unsigned at;
  unsigned map; /* 0 for a one-byte opcode; 1, 2 and 3 after 0x0f, 0x0f38 and 0x0f3a */
  bool short_operands, is_vector;
  hk_x86_instruction found;
} reader;

static void read_prefixes(reader *r) {
  for (; r->at < HK_X86_MAX_BYTES && first_map[r->code[r->at]] == 'p'; r->at++) {
    uint8_t prefix = r->code[r->at];
    r->found.rex = (prefix & 0xf0) == 0x40 ? prefix : 0; /* it counts only if it comes last */
    r->short_operands |= prefix == 0x66;
    r->found.short_addresses |= prefix == 0x67;
    if (prefix == 0x64 || prefix == 0x65)
      r->found.segment = prefix;
    if (prefix == 0xf2 || prefix == 0xf3)
      r->found.rep = prefix;
  }
}

/* Returns the opcode's letter. */
static int read_opcode(reader *r) {
  uint8_t first = r->code[r->at++];
  r->is_vector = first == 0xc4 || first == 0xc5 || first == 0x62; /* VEX and EVEX */
  if (r->is_vector) {
    r->map = first == 0xc5 ? 1 : r->code[r->at] & (first == 0x62 ? 7 : 31);
    r->at += first == 0xc5 ? 1 : first == 0xc4 ? 2 : 3;
  } else if (first == 0x0f) {
    r->map = r->code[r->at] == 0x38 ? 2 : r->code[r->at] == 0x3a ? 3 : 1;
    r->at += r->map > 1;
  } else {
    r->found.opcode = first;
    return first_map[first];
  }
  uint8_t opcode = r->found.opcode = r->code[r->at++];
  if (r->map == 1 && r->is_vector && opcode != 0x77)
    return second_map[opcode] == 'B' ? 'B' : 'm';
  if (r->map == 1)
    return second_map[opcode];
  return r->map == 3 ? 'B' : r->map == 2 || r->map == 5 || r->map == 6 ? 'm' : 'x';
}

/* Returns the ModRM byte's middle field, which completes some opcodes. */
static unsigned read_modrm(reader *r) {
  r->found.modrm_at = (uint8_t)r->at;
  unsigned modrm = r->code[r->at++], mode = modrm >> 6, base = modrm & 7;
  if (mode == 0 && base == 5)
    r->found.relative_at = (uint8_t)r->at;
  if (mode != 3 && base == 4)
    base = r->code[r->at++] & 7;
  r->at += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  return modrm >> 3 & 7;
}

static unsigned operand_bytes(const reader *r) {
  return r->found.rex & REX_W ? 8 : r->short_operands ? 2 : 4;
}

static unsigned immediate_bytes(const reader *r, int letter, unsigned extension) {
  unsigned usual = operand_bytes(r) == 2 ? 2 : 4;
  switch (letter) {
  case 'b':
  case 'B':
  case 'j':
    return 1;
  case 'z':
  case 'Z':
    return usual;
  case 'v':
    return operand_bytes(r);
  case 'a':
    return r->found.short_addresses ? 4 : 8;
  case 'e':
    return 3;
  case 'J':
    return 4;
  case 'g':
    return extension > 1 ? 0 : r->found.opcode & 1 ? usual : 1;
  default:
    return 0;
  }
}

static hk_x86_kind kind_of(const reader *r, int letter, unsigned extension) {
  if (letter == 'x' || r->at > HK_X86_MAX_BYTES)
    return HK_X86_UNKNOWN;
  if (r->is_vector)
    return HK_X86_PLAIN;
  if (letter == 's')
    return r->found.rep ? HK_X86_REP : HK_X86_PLAIN;
  switch (r->map << 8 | r->found.opcode) {
  case 0x105:
    return HK_X86_SYSCALL;
  case 0x10b:
  case 0xcc:
  case 0xf4:
    return HK_X86_FAULT;
  case 0xc3:
    return HK_X86_RETURN;
  case 0xe8:
    return HK_X86_CALL;
  case 0xe9:
  case 0xeb:
    return HK_X86_JUMP;
  case 0x8f: /* AMD's XOP */
  case 0xc7: /* xbegin */
    return extension == 0 ? HK_X86_PLAIN : HK_X86_UNKNOWN;
  case 0xff:
    if (extension == 3 || extension == 5) /* to another segment */
      return HK_X86_UNKNOWN;
    return extension == 2 ? HK_X86_CALL : extension == 4 ? HK_X86_JUMP : HK_X86_PLAIN;
  default:
    return letter == 'j' || letter == 'J' ? HK_X86_BRANCH : HK_X86_PLAIN;
  }
}

hk_x86_instruction hk_bench_x86_decode(const uint8_t *code) {
  reader r = {.code = code};
  read_prefixes(&r);
  int letter = read_opcode(&r);
  unsigned extension = strchr("mBZg", letter) ? read_modrm(&r) : 0;
  if (letter == 'j')
    r.found.distance = (code[r.at] ^ 0x80) - 0x80;
  if (letter == 'J')
    memcpy(&r.found.distance, code + r.at, sizeof r.found.distance);
  if (letter == 's')
    r.found.element_bytes = (uint8_t)(r.found.opcode & 1 ? operand_bytes(&r) : 1);
  r.at += immediate_bytes(&r, letter, extension);
  r.found.length = (uint8_t)r.at;
  r.found.kind = kind_of(&r, letter, extension);
  return r.found;
}

#if defined(__x86_64__)

enum { FIRST_STRING_OPCODE = 0xa4, STRING_OPCODES = 12, SIZES = 3, COPY_BYTES = 4 };

/* The size prefixes stand for elements of 2, 4 and 8 bytes; an even opcode ignores them. */
__asm__(".pushsection .text\n"
        ".globl hk_bench_x86_rep_copies\n"
        ".hidden hk_bench_x86_rep_copies\n"
        "hk_bench_x86_rep_copies:\n"
        ".irp prefix, 0xf2, 0xf3\n"
        ".irp size, 0x66, 0x40, 0x48\n"
        ".irp opcode, 0xa4, 0xa5, 0xa6, 0xa7, 0xa8, 0xa9, 0xaa, 0xab, 0xac, 0xad, 0xae, 0xaf\n"
        ".byte \\prefix, \\size, \\opcode, 0xcc\n"
        ".endr\n.endr\n.endr\n"
        ".popsection");
extern const uint8_t hk_bench_x86_rep_copies[2][SIZES][STRING_OPCODES][COPY_BYTES]
    __attribute__((visibility("hidden")));

uintptr_t hk_bench_x86_rep_copy(const hk_x86_instruction *instruction) {
  if (instruction->segment || instruction->short_addresses)
    return 0;
  return (uintptr_t)hk_bench_x86_rep_copies[instruction->rep & 1][instruction->element_bytes / 4]
                                           [instruction->opcode - FIRST_STRING_OPCODE];
}

bool hk_bench_x86_ends_rep_copy(uintptr_t address) {
  return address - 1 - (uintptr_t)hk_bench_x86_rep_copies < sizeof hk_bench_x86_rep_copies;
}

#endif
