/* The `translate` counter runs copies of the counted code, one block at a time. A block is a run of
 * instructions that ends at the first jump, call or return.
 *
 * A copy does what its original does to registers, flags and memory, and pushes the original's
 * return addresses. In place of going on, it steps over the stack's red zone, pushes the address
 * that the original would go to, pushes its cache's `owner`, and jumps to the `dispatcher`. */
#ifndef HK_BENCH_BLOCKS_H
#define HK_BENCH_BLOCKS_H

#include <stddef.h>

#include "x86.h"

enum {
  HK_RED_ZONE = 128, /* the bytes below the stack pointer that a function may use */
  HK_BLOCK_INSTRUCTIONS = 32,
  HK_BLOCK_BYTES = 160,
  HK_MAX_ARENAS = 1024
};

/* A rep instruction and a system call are blocks by themselves. */
typedef struct hk_bench_block {
  uintptr_t address;
  struct hk_bench_block *next; /* for the cache's owner */
  const uint8_t *copy;
  const uint8_t *cloning_copy; /* of a system call: lets a new thread or process run free */
  hk_x86_instruction last;
  uint8_t count, size;
  uint8_t offsets[HK_BLOCK_INSTRUCTIONS];
  uint8_t original[HK_BLOCK_BYTES]; /* to notice code that has changed since */
} hk_bench_block;

/* Copies lie near their originals, so that operands relative to rip can still reach. */
typedef struct hk_bench_arena {
  uint8_t *start;
  size_t code_used, blocks_used;
} hk_bench_arena;

typedef struct hk_bench_blocks {
  void *owner;
  void (*dispatcher)(void);
  const char *failure; /* why the latest block could not be made */
  size_t arena_count;
  hk_bench_arena arenas[HK_MAX_ARENAS];
} hk_bench_blocks;

/* NULL on failure. It takes its memory from mmap, because the counted code may be inside malloc. */
hk_bench_block *hk_bench_block_make(hk_bench_blocks *cache, uintptr_t address);
void hk_bench_blocks_free(hk_bench_blocks *cache);

#endif
