#include "blocks.h"

#if defined(__x86_64__)

#include <string.h>
#include <sys/mman.h>

/* An arena has code in its first part and hk_bench_blocks in the rest. */
#define ARENA_BYTES ((size_t)1 << 20)
#define CODE_BYTES (ARENA_BYTES / 4)
#define MAX_COPY_BYTES 512
#define NEAR ((uintptr_t)512 << 20)
#define SEARCH_STRIDE ((uintptr_t)2 << 20)

typedef struct writer {
  uint8_t *at;
  const uint8_t *tail; /* the arena's code that leads to the dispatcher */
  bool failed;
} writer;

/* ---- Machine code. None of it changes the flags. ---- */

static void put(writer *w, const void *bytes, size_t size) {
  w->at = mempcpy(w->at, bytes, size);
}

#define PUT(w, ...) put(w, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void put_32(writer *w, uint64_t value) {
  put(w, &value, 4);
}

static void move_stack_down(writer *w, uint32_t bytes) {
  PUT(w, 0x48, 0x8d, 0xa4, 0x24); /* lea -bytes(%rsp), %rsp */
  put_32(w, -bytes);
}

static void store_on_stack(writer *w, uint32_t offset, uint64_t value) {
  for (uint32_t half = 0; half < 2; half++) {
    PUT(w, 0xc7, 0x84, 0x24); /* movl $value, offset(%rsp) */
    put_32(w, offset + 4 * half);
    put_32(w, value >> 32 * half);
  }
}

static void push_value(writer *w, uint64_t value) {
  move_stack_down(w, 8);
  store_on_stack(w, 0, value);
}

static void jump_far(writer *w, uintptr_t address) {
  PUT(w, 0xff, 0x25, 0, 0, 0, 0); /* jmp *0(%rip) */
  put(w, &address, sizeof address);
}

static void jump_to_tail(writer *w) {
  PUT(w, 0xe9);
  put_32(w, (uint64_t)(w->tail - (w->at + 4)));
}

static void leave_for(writer *w, uintptr_t target) {
  move_stack_down(w, HK_RED_ZONE);
  push_value(w, target);
  jump_to_tail(w);
}

/* The instruction just written has a displacement at `field`, which counted from `original_end`. */
static void relocate(writer *w, uint8_t *field, const uint8_t *original_end) {
  int32_t old;
  memcpy(&old, field, sizeof old);
  int64_t wanted = old + (int64_t)((uintptr_t)original_end - (uintptr_t)w->at);
  w->failed |= wanted != (int32_t)wanted;
  memcpy(field, &wanted, sizeof old);
}

static void copy_plain(writer *w, const uint8_t *code, const hk_x86_instruction *in) {
  put(w, code, in->length);
  w->failed |= in->relative_at && in->short_addresses;
  if (in->relative_at)
    relocate(w, w->at - in->length + in->relative_at, code + in->length);
}

/* Pushes the operand of an indirect jump or call, now that the stack pointer is `moved` lower. */
static void push_operand(writer *w, const uint8_t *code, const hk_x86_instruction *in,
                         int32_t moved) {
  enum { PUSH = 6 << 3, REX_B = 1, RSP = 4 };
  const uint8_t *modrm = code + in->modrm_at, *end = code + in->length;
  unsigned mode = *modrm >> 6;
  if (in->segment)
    PUT(w, in->segment);
  if (in->rex)
    PUT(w, in->rex);
  w->failed |= in->short_addresses;

  if ((*modrm & 7) != RSP || in->rex & REX_B || (mode != 3 && (modrm[1] & 7) != RSP)) {
    PUT(w, 0xff, (*modrm & 0xc7) | PUSH);
    put(w, modrm + 1, (size_t)(end - modrm - 1));
    if (in->relative_at)
      relocate(w, w->at - 4, end);
  } else if (mode == 3) {
    w->failed = true;
  } else {
    int32_t displacement = mode == 1 ? (modrm[2] ^ 0x80) - 0x80 : 0;
    if (mode == 2)
      memcpy(&displacement, modrm + 2, sizeof displacement);
    PUT(w, 0xff, 0x80 | PUSH | RSP, modrm[1]);
    put_32(w, (uint64_t)displacement + (uint64_t)moved);
  }
}

/* `opcode` has a 1-byte distance. Returns the place of that, for `land`. */
static uint8_t *branch_ahead(writer *w, uint8_t opcode) {
  PUT(w, opcode, 0);
  return w->at - 1;
}

static void land(const writer *w, uint8_t *distance) {
  *distance = (uint8_t)(w->at - distance - 1);
}

static void copy_last(writer *w, const uint8_t *code, const hk_x86_instruction *in) {
  uintptr_t next = (uintptr_t)code + in->length, target = next + (uintptr_t)(intptr_t)in->distance;
  if (in->kind == HK_X86_BRANCH) {
    bool tests_rcx = in->opcode >= 0xe0; /* loop and jrcxz */
    if (in->short_addresses)
      PUT(w, 0x67);
    uint8_t *taken = branch_ahead(w, tests_rcx ? in->opcode : 0x70 | (in->opcode & 15));
    leave_for(w, next);
    land(w, taken);
    leave_for(w, target);
  } else if (in->kind == HK_X86_JUMP || in->kind == HK_X86_CALL) {
    int32_t moved = HK_RED_ZONE + (in->kind == HK_X86_CALL ? 8 : 0);
    move_stack_down(w, (uint32_t)moved);
    if (in->modrm_at)
      push_operand(w, code, in, moved);
    else
      push_value(w, target);
    if (in->kind == HK_X86_CALL)
      store_on_stack(w, HK_RED_ZONE + 8, next);
    jump_to_tail(w);
  } else if (in->kind == HK_X86_RETURN) {
    move_stack_down(w, HK_RED_ZONE - 8);
    PUT(w, 0xff, 0x74, 0x24, HK_RED_ZONE - 8); /* push the return address */
    jump_to_tail(w);
  } else {
    copy_plain(w, code, in);
    leave_for(w, next);
  }
}

/* The child sees 0 in rax, and goes back to the original. A system call overwrites rcx anyway. */
static void copy_cloning_call(writer *w, uintptr_t next) {
  PUT(w, 0x0f, 0x05, 0x48, 0x89, 0xc1);   /* syscall; mov %rax, %rcx */
  uint8_t *child = branch_ahead(w, 0xe3); /* jrcxz */
  leave_for(w, next);
  land(w, child);
  jump_far(w, next);
}

/* ---- Arenas ---- */

static bool is_near(const uint8_t *arena, uintptr_t address) {
  return (uintptr_t)arena - address + NEAR < 2 * NEAR;
}

/* The kernel's own choice is near the shared libraries. Otherwise the search goes down from the
 * code, and then down from far above it, to stay out of the way of a growing heap. */
static uint8_t *map_near(uintptr_t address) {
  for (uintptr_t back = 0; back < 2 * NEAR; back += SEARCH_STRIDE) {
    uintptr_t hint = (back < NEAR ? address - back : address + 2 * NEAR - back) & -ARENA_BYTES;
    uint8_t *memory = mmap(back ? (void *)hint : NULL, ARENA_BYTES,
                           PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
      return NULL;
    if (is_near(memory, address))
      return memory;
    munmap(memory, ARENA_BYTES);
  }
  return NULL;
}

static hk_bench_arena *arena_for(hk_bench_blocks *cache, uintptr_t address) {
  for (size_t i = cache->arena_count; i-- > 0;) {
    hk_bench_arena *arena = &cache->arenas[i];
    if (is_near(arena->start, address) && arena->code_used + MAX_COPY_BYTES <= CODE_BYTES &&
        (arena->blocks_used + 1) * sizeof(hk_bench_block) <= ARENA_BYTES - CODE_BYTES)
      return arena;
  }
  uint8_t *memory = cache->arena_count < HK_MAX_ARENAS ? map_near(address) : NULL;
  if (!memory)
    return NULL;
  writer tail = {.at = memory};
  push_value(&tail, (uintptr_t)cache->owner);
  jump_far(&tail, (uintptr_t)cache->dispatcher);
  cache->arenas[cache->arena_count] = (hk_bench_arena){memory, (size_t)(tail.at - memory), 0};
  return &cache->arenas[cache->arena_count++];
}

void hk_bench_blocks_free(hk_bench_blocks *cache) {
  for (size_t i = 0; i < cache->arena_count; i++)
    munmap(cache->arenas[i].start, ARENA_BYTES);
}

/* ---- Blocks ---- */

static void copy_block(writer *w, hk_bench_block *block) {
  for (;;) {
    const uint8_t *code = (const uint8_t *)block->address + block->size;
    hk_x86_instruction in = hk_bench_x86_decode(code);
    bool stands_alone =
        in.kind == HK_X86_REP || in.kind == HK_X86_SYSCALL || in.kind == HK_X86_UNKNOWN;
    if (block->count && (stands_alone || block->count == HK_BLOCK_INSTRUCTIONS ||
                         block->size + in.length > HK_BLOCK_BYTES)) {
      leave_for(w, (uintptr_t)code);
      return;
    }
    if (in.kind == HK_X86_UNKNOWN) {
      w->failed = true;
      return;
    }
    block->last = in;
    block->offsets[block->count++] = block->size;
    memcpy(block->original + block->size, code, in.length);
    block->size += in.length;
    if (in.kind != HK_X86_PLAIN) {
      copy_last(w, code, &in);
      return;
    }
    copy_plain(w, code, &in);
  }
}

hk_bench_block *hk_bench_block_make(hk_bench_blocks *cache, uintptr_t address) {
  hk_bench_arena *arena = arena_for(cache, address);
  if (!arena) {
    cache->failure = "there is no executable memory for a copy of the code";
    return NULL;
  }
  writer w = {arena->start + arena->code_used, arena->start, false};
  hk_bench_block *block = (hk_bench_block *)(arena->start + CODE_BYTES) + arena->blocks_used++;
  *block = (hk_bench_block){.address = address, .copy = w.at};
  copy_block(&w, block);
  if (block->last.kind == HK_X86_SYSCALL) {
    block->cloning_copy = w.at;
    copy_cloning_call(&w, address + block->size);
  }
  arena->code_used = (size_t)(w.at - arena->start);
  if (w.failed)
    cache->failure = "an instruction cannot be copied";
  return w.failed ? NULL : block;
}

#endif
