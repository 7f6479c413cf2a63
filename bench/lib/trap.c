/* Counts by single-stepping with the x86-64 trap flag: the processor raises SIGTRAP after each
 * instruction of the thread that set it. The kernel clears the flag while a handler runs, so
 * handlers, this one included, are not counted. */
#include "internal.h"

#if defined(__x86_64__)

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "x86.h"

#define TRAP_FLAG 0x100
#define SYSCALL_BYTES 2
#define SIGTRAP_BIT (UINT64_C(1) << (SIGTRAP - 1))

typedef struct stepper {
  hk_bench_trace *trace;
  sigset_t callers_mask;
  greg_t syscall_return; /* not 0 while a system call is under way */
  greg_t syscall_stack;
  hk_x86_instruction rep; /* the one under way, if `rep_address` is not 0 */
  greg_t rep_address, rep_rounds;
  volatile bool finished, refused;
} stepper;

/* initial-exec: other models may allocate on first use, which a handler must not. */
static _Thread_local stepper *volatile current __attribute__((tls_model("initial-exec")));

static pthread_mutex_t handler_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t handler_users;
static struct sigaction callers_action;

/* A SIGTRAP that is not one of our steps gets what the caller had arranged for it. */
static void pass_on(int number, siginfo_t *info, void *context) {
  if (callers_action.sa_handler == SIG_IGN)
    return;
  if (callers_action.sa_handler == SIG_DFL) {
    if (sigaction(number, &callers_action, NULL) == 0)
      raise(number);
  } else if (callers_action.sa_flags & SA_SIGINFO) {
    callers_action.sa_sigaction(number, info, context);
  } else {
    callers_action.sa_handler(number);
  }
}

/* A step with SIGTRAP blocked kills the process. So the handler does the loop's rt_sigprocmask
 * itself, on the mask that its own return installs, and leaves SIGTRAP out. */
static void emulate_sigprocmask(ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  const void *set = (const void *)registers[REG_RSI];
  void *old_set = (void *)registers[REG_RDX];
  int how = (int)registers[REG_RDI];
  uint64_t old = 0, given = 0;

  registers[REG_RIP] += SYSCALL_BYTES;
  registers[REG_RAX] = -EINVAL;
  if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
    return;
  memcpy(&old, &context->uc_sigmask, sizeof old);
  memcpy(&given, set, sizeof given);
  uint64_t mask = how == SIG_BLOCK ? old | given : how == SIG_UNBLOCK ? old & ~given : given;
  mask &= ~SIGTRAP_BIT;
  memcpy(&context->uc_sigmask, &mask, sizeof mask);
  if (old_set)
    memcpy(old_set, &old, sizeof old);
  registers[REG_RAX] = 0;
}

/* A new thread or process would inherit the flag, perhaps without the handler. */
static bool defeats_stepping(const greg_t *registers) {
  switch (registers[REG_RAX]) {
  case SYS_clone:
  case SYS_clone3:
  case SYS_fork:
  case SYS_vfork:
    return true;
  case SYS_rt_sigaction:
    return registers[REG_RDI] == SIGTRAP && registers[REG_RSI] != 0;
  default:
    return false;
  }
}

static hk_x86_instruction record(stepper *self, greg_t address, greg_t stack) {
  hk_x86_instruction instruction = hk_bench_x86_decode((const uint8_t *)address);
  hk_bench_trace_step(self->trace, (uintptr_t)address, (uintptr_t)stack,
                      instruction.kind == HK_X86_CALL);
  return instruction;
}

/* A rep instruction would trap once for each round, so a copy of it runs with the flag off. */
static void begin_rep(stepper *self, const hk_x86_instruction *rep, greg_t *registers) {
  self->rep = *rep;
  self->rep_address = registers[REG_RIP];
  self->rep_rounds = registers[REG_RCX];
  uintptr_t copy = hk_bench_x86_rep_copy(rep);
  if (copy) {
    registers[REG_RIP] = (greg_t)copy;
    registers[REG_EFL] &= ~TRAP_FLAG;
  }
}

static void end_rep(stepper *self, greg_t *registers) {
  uint64_t rounds = (uint64_t)self->rep_rounds - (uint64_t)registers[REG_RCX];
  if (self->rep.short_addresses)
    rounds = (uint32_t)rounds;
  hk_bench_trace_bytes(self->trace, rounds * self->rep.element_bytes);
  registers[REG_RIP] = self->rep_address + self->rep.length;
  registers[REG_EFL] |= TRAP_FLAG;
  self->rep_address = 0;
}

/* Records the instruction that is about to run. */
static void step(stepper *self, ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  hk_x86_instruction next = record(self, registers[REG_RIP], registers[REG_RSP]);
  if (next.kind == HK_X86_REP)
    begin_rep(self, &next, registers);
  if (next.kind != HK_X86_SYSCALL)
    return;
  if (defeats_stepping(registers)) {
    self->refused = true;
  } else if (registers[REG_RAX] == SYS_rt_sigprocmask && registers[REG_RSI] != 0) {
    emulate_sigprocmask(context);
    step(self, context);
  } else {
    self->syscall_return = registers[REG_RIP] + SYSCALL_BYTES;
    self->syscall_stack = registers[REG_RSP];
  }
}

static void on_trap(int number, siginfo_t *info, void *opaque) {
  stepper *self = current;
  ucontext_t *context = opaque;
  greg_t *registers = context->uc_mcontext.gregs;
  bool is_step = info->si_code > 0 && info->si_code != SI_KERNEL;
  bool ends_rep =
      info->si_code == SI_KERNEL && hk_bench_x86_ends_rep_copy((uintptr_t)registers[REG_RIP]);
  if (!self || !(is_step || ends_rep)) {
    pass_on(number, info, opaque);
    return;
  }
  if (registers[REG_RIP] == self->rep_address)
    return;
  if (self->rep_address)
    end_rep(self, registers);
  /* `syscall` has no trap of its own: the next comes after the instruction that follows it. */
  if (self->syscall_return && registers[REG_RIP] != self->syscall_return)
    record(self, self->syscall_return, self->syscall_stack);
  self->syscall_return = 0;

  if (!self->finished)
    step(self, context);
  if (self->finished || self->refused)
    registers[REG_EFL] &= ~TRAP_FLAG;
}

/* The first of the threads that count installs the handler, and the last restores the caller's. */
static hk_bench_status acquire_handler(void) {
  struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigfillset(&action.sa_mask);
  pthread_mutex_lock(&handler_lock);
  int error = handler_users == 0 && sigaction(SIGTRAP, &action, &callers_action) != 0 ? errno : 0;
  if (!error)
    handler_users++;
  pthread_mutex_unlock(&handler_lock);
  if (error)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "trap: cannot handle SIGTRAP: %s",
                         strerror(error));
  return HK_BENCH_OK;
}

static hk_bench_status release_handler(void) {
  pthread_mutex_lock(&handler_lock);
  int error = --handler_users == 0 && sigaction(SIGTRAP, &callers_action, NULL) != 0 ? errno : 0;
  pthread_mutex_unlock(&handler_lock);
  if (error)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT, "trap: cannot restore the SIGTRAP handler: %s",
                         strerror(error));
  return HK_BENCH_OK;
}

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  stepper *self = state;
  *self = (stepper){.trace = trace};
  hk_bench_status status = acquire_handler();
  if (status != HK_BENCH_OK)
    return status;
  sigset_t trap;
  sigemptyset(&trap);
  sigaddset(&trap, SIGTRAP);
  int error = pthread_sigmask(SIG_UNBLOCK, &trap, &self->callers_mask);
  if (error) {
    release_handler();
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "trap: cannot unblock SIGTRAP: %s",
                         strerror(error));
  }
  current = self;
  /* The push must stay clear of the 128 bytes below the stack pointer, which the compiler owns. */
  __asm__ __volatile__("lea -128(%%rsp), %%rsp\n\t"
                       "pushfq\n\t"
                       "orq %0, (%%rsp)\n\t"
                       "popfq\n\t"
                       "lea 128(%%rsp), %%rsp"
                       :
                       : "i"(TRAP_FLAG)
                       : "cc", "memory");
  return HK_BENCH_OK;
}

static hk_bench_status stop(void *state, hk_bench_trace *trace) {
  (void)trace;
  stepper *self = state;
  self->finished = true;
  current = NULL;
  int error = pthread_sigmask(SIG_SETMASK, &self->callers_mask, NULL);
  hk_bench_status status = release_handler();
  if (error)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT, "trap: cannot restore the signal mask: %s",
                         strerror(error));
  if (self->refused)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "trap: the loop starts a thread or process, or sets a SIGTRAP handler; do "
                         "that before the loop, or set HKCACHE_COUNTER=ptrace");
  return status;
}

const hk_bench_method hk_bench_trap = {"trap", true, sizeof(stepper), start, stop, NULL};

#else

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  (void)state;
  (void)trace;
  return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "trap: it needs x86-64; use ptrace");
}

const hk_bench_method hk_bench_trap = {.name = "trap", .start = start};

#endif
