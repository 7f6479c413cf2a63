/* What the counters need to know of an x86-64 instruction: its length, and where it leads. */
#ifndef HK_BENCH_X86_H
#define HK_BENCH_X86_H

#include <stdbool.h>
#include <stdint.h>

#define HK_X86_MAX_BYTES 15

typedef enum hk_x86_kind {
  HK_X86_UNKNOWN, /* invalid, or a transfer of control that compilers do not emit */
  HK_X86_PLAIN,
  HK_X86_FAULT, /* ud2, int3 and hlt: the bytes that follow need not be code */
  HK_X86_REP,   /* a string instruction with a rep prefix */
  HK_X86_SYSCALL,
  HK_X86_BRANCH, /* conditional */
  HK_X86_JUMP,
  HK_X86_CALL,
  HK_X86_RETURN
} hk_x86_kind;

/* Positions count from the instruction's first byte, and are 0 for a part that it lacks. */
typedef struct hk_x86_instruction {
  hk_x86_kind kind;
  uint8_t length;
  uint8_t opcode;
  uint8_t modrm_at;      /* a jump or a call that has a ModRM byte is indirect */
  uint8_t relative_at;   /* the 32-bit displacement of an operand that is relative to rip */
  uint8_t rex, segment;  /* these prefixes, or 0; only fs and gs count as segments */
  uint8_t rep;           /* the prefix 0xf2 or 0xf3, or 0 */
  uint8_t element_bytes; /* of a string instruction */
  bool short_addresses;  /* the prefix 0x67 */
  int32_t distance;      /* of a direct branch, jump or call, from the instruction's end */
} hk_x86_instruction;

/* Reads no byte past the instruction's end. */
hk_x86_instruction hk_bench_x86_decode(const uint8_t *code);

/* The address of a copy of a rep instruction, which an int3 follows, so that a stepping counter can
 * run all its rounds at once. It is 0 for the rare forms that have no copy. */
uintptr_t hk_bench_x86_rep_copy(const hk_x86_instruction *instruction);
/* Whether the int3 of such a copy stops at this address. */
bool hk_bench_x86_ends_rep_copy(uintptr_t address);

#endif
