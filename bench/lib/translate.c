/* Counts by running copies of the code, which return here after each block; see blocks.h. It sees
 * the same instructions as single-stepping does, with no trip through the kernel for each. Signal
 * handlers run their original code, and are not counted. */
#include "internal.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <errno.h>
#include <stdalign.h>
#include <sys/syscall.h>

#include "blocks.h"

enum { BUCKETS = 1 << 14, LOG_LENGTH = 1024 };

typedef struct visit {
  const hk_bench_block *block;
  uintptr_t stack;
  uint64_t rcx; /* a rep instruction counts it down */
} visit;

typedef struct translator {
  alignas(64) uint8_t vector_registers[4096]; /* first, for the dispatcher's xsave */
  hk_bench_trace *trace;
  uintptr_t failed_at;
  bool has_left, has_cloned;
  hk_bench_blocks cache;
  hk_bench_block *buckets[BUCKETS];
  size_t logged;
  visit log[LOG_LENGTH];
} translator;

/* The stack as the dispatcher leaves it. The counted code's red zone follows. */
typedef struct saved {
  uint64_t rbx, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, flags;
  translator *owner;
  uintptr_t target;
} saved;

#define HIDDEN __attribute__((visibility("hidden")))
/* Returns into a copy of its caller. */
HIDDEN void hk_bench_translate_enter(translator *self);
/* Does nothing, but is never copied: it and its caller run their original code again. */
HIDDEN void hk_bench_translate_leave(void);
HIDDEN void hk_bench_translate_dispatch(void);
/* Each gives the code to run next. The quick one gives NULL if that takes more than a look-up. */
HIDDEN const void *hk_bench_translate_quickly(const saved *state);
HIDDEN const void *hk_bench_translate_slowly(const saved *state);

__asm__(".pushsection .text\n"
        ".irp name, enter, leave, dispatch\n"
        ".globl hk_bench_translate_\\name\n"
        ".hidden hk_bench_translate_\\name\n"
        ".type hk_bench_translate_\\name, @function\n"
        ".endr\n"
        "hk_bench_translate_leave:\n"
        "  ret\n"
        "hk_bench_translate_enter:\n"
        "  lea -120(%rsp), %rsp\n"
        "  push 120(%rsp)\n"
        "  push %rdi\n"
        "hk_bench_translate_dispatch:\n"
        "  pushfq\n"
        "  .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbx\n"
        "  push %\\name\n"
        "  .endr\n"
        "  mov %rsp, %rbx\n"
        "  and $-16, %rsp\n"
        "  cld\n"
        "  mov %rbx, %rdi\n"
        "  call hk_bench_translate_quickly\n"
        "  test %rax, %rax\n"
        "  jz 2f\n"
        "  mov %rax, 96(%rbx)\n" /* saved.target */
        "1:mov %rbx, %rsp\n"
        "  .irp name, rbx, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n"
        "  pop %\\name\n"
        "  .endr\n"
        "  popfq\n"
        "  lea 8(%rsp), %rsp\n"
        "  ret $128\n"
        "2:mov 88(%rbx), %rcx\n" /* saved.owner */
        "  mov $0xe7, %eax\n"    /* x87, SSE, AVX and AVX-512 */
        "  xor %edx, %edx\n"
        "  xsave64 (%rcx)\n"
        "  mov %rbx, %rdi\n"
        "  call hk_bench_translate_slowly\n"
        "  mov %rax, 96(%rbx)\n"
        "  mov 88(%rbx), %rcx\n"
        "  mov $0xe7, %eax\n"
        "  xor %edx, %edx\n"
        "  xrstor64 (%rcx)\n"
        "  jmp 1b\n"
        ".popsection");

#define BUCKET_OF(self, address) (&(self)->buckets[((address) ^ (address) >> 14) % BUCKETS])

/* The vector registers are not saved here, so it must neither use them nor call anything. */
__attribute__((used, target("general-regs-only"), no_instrument_function,
               no_sanitize("address", "thread", "undefined"))) const void *
hk_bench_translate_quickly(const saved *state) {
  translator *self = state->owner;
  const hk_bench_block *block = *BUCKET_OF(self, state->target);
  while (block && block->address != state->target)
    block = block->next;
  if (!block || self->logged == LOG_LENGTH)
    return NULL;
  const volatile uint8_t *code = (const volatile uint8_t *)block->address;
  for (size_t i = 0; i < block->size; i++)
    if (code[i] != block->original[i])
      return NULL;

  visit *next = &self->log[self->logged++];
  next->block = block;
  next->stack = (uintptr_t)(state + 1) + HK_RED_ZONE;
  next->rcx = state->rcx;
  bool clones = block->cloning_copy && (state->rax == SYS_clone || state->rax == SYS_clone3 ||
                                        state->rax == SYS_fork || state->rax == SYS_vfork);
  self->has_cloned |= clones;
  return clones ? block->cloning_copy : block->copy;
}

/* `rcx` is its value after the last block of the log. */
static void drain_log(translator *self, uint64_t rcx) {
  for (size_t i = 0; i < self->logged; i++) {
    const visit *v = &self->log[i];
    const hk_bench_block *block = v->block;
    for (size_t k = 0; k < block->count; k++)
      hk_bench_trace_step(self->trace, block->address + block->offsets[k], v->stack,
                          k + 1 == block->count && block->last.kind == HK_X86_CALL);
    if (block->last.kind == HK_X86_REP) {
      uint64_t rounds = v->rcx - (i + 1 < self->logged ? v[1].rcx : rcx);
      if (block->last.short_addresses)
        rounds = (uint32_t)rounds;
      hk_bench_trace_bytes(self->trace, rounds * block->last.element_bytes);
    }
  }
  self->logged = 0;
}

/* Returning the target itself ends the counting, and the original code goes on. */
static const void *find_or_make(translator *self, const saved *state) {
  drain_log(self, state->rcx);
  self->has_left = state->target == (uintptr_t)hk_bench_translate_leave;
  if (self->has_left)
    return (const void *)state->target;
  for (;;) {
    const void *copy = hk_bench_translate_quickly(state);
    if (copy)
      return copy;
    hk_bench_block *block = hk_bench_block_make(&self->cache, state->target);
    if (!block) {
      self->failed_at = state->target;
      return (const void *)state->target;
    }
    hk_bench_block **bucket = BUCKET_OF(self, state->target);
    block->next = *bucket; /* in front of any copy of earlier code at this address */
    *bucket = block;
  }
}

__attribute__((used)) const void *hk_bench_translate_slowly(const saved *state) {
  int error = errno;
  const void *next = find_or_make(state->owner, state);
  errno = error;
  return next;
}

/* ThreadSanitizer would be entered again from here while the counted code is inside it. */
__attribute__((weak, visibility("default"))) void __tsan_init(void);

static bool is_supported(void) {
  unsigned eax, ebx, ecx = 0, edx;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  uint64_t shadow_stack = 0;
  /* rdsspq %rax, which does nothing without a shadow stack. */
  __asm__ __volatile__(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(shadow_stack));
  return (ecx & bit_OSXSAVE) && !shadow_stack && !__tsan_init;
}

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  translator *self = state;
  if (!self->trace && !is_supported())
    return HK_BENCH_FAIL(
        HK_BENCH_ERROR_UNAVAILABLE,
        "translate: it needs XSAVE, and neither a shadow stack nor ThreadSanitizer");
  self->trace = trace;
  self->has_left = false;
  self->cache.owner = self;
  self->cache.dispatcher = hk_bench_translate_dispatch;
  hk_bench_translate_enter(self);
  return HK_BENCH_OK;
}

static hk_bench_status stop(void *state, hk_bench_trace *trace) {
  (void)trace;
  hk_bench_translate_leave();
  const translator *self = state;
  if (self->cache.failure)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT, "translate: at %p, %s; set HKCACHE_COUNTER=trap",
                         (void *)self->failed_at, self->cache.failure);
  if (!self->has_left)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "translate: a signal handler jumped out of the counted code; let it "
                         "return, or set HKCACHE_COUNTER=ptrace");
  return HK_BENCH_OK;
}

static void release(void *state) {
  translator *self = state;
  /* A new thread begins in a copy, and may not have run yet. */
  if (!self->has_cloned)
    hk_bench_blocks_free(&self->cache);
}

const hk_bench_method hk_bench_translate = {"translate", true, sizeof(translator),
                                            start,       stop, release};

#else

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  (void)state;
  (void)trace;
  return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "translate: it needs x86-64; use perf");
}

const hk_bench_method hk_bench_translate = {.name = "translate", .start = start};

#endif
