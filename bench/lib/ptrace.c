/* Counts by single-stepping with ptrace. The child is the tracer, and the loop runs in the calling
 * thread, so it keeps its driver contexts and the threads that it talks to. */
#include "internal.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "x86.h"

/* In order. The tracer sets ATTACHED, and the counted thread the others. */
enum { STARTING, PERMITTED, ATTACHED, COUNTING, FINISHED };

/* The two processes share this, and the trace. */
typedef struct tracing {
  atomic_int phase;
  int error;
  bool complete;
  hk_bench_trace *trace;
  hk_x86_instruction rep; /* the one under way, if `rep_address` is not 0 */
  uint64_t rep_address, rep_rounds;

  pid_t tracer;
  sigset_t callers_mask;
  struct sigaction callers_action;
} tracing;

/* A process can name only one permitted tracer. */
static pthread_mutex_t tracer_lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- The tracer: a child of a threaded process, so it makes only system calls ---- */

/* Gives the signal that the thread stopped for, or 0 for a stop of ptrace's own. */
static bool wait_for_stop(pid_t thread, siginfo_t *out) {
  int status = 0;
  if (waitpid(thread, &status, __WALL) < 0)
    return false;
  memset(out, 0, sizeof *out);
  return status >> 16 != 0 || ptrace(PTRACE_GETSIGINFO, thread, NULL, out) == 0;
}

#if defined(__x86_64__)

#define HAS_SITES true

static bool is_end_of_rep(pid_t thread, const tracing *shared) {
  struct user_regs_struct registers;
  return shared->rep_address && ptrace(PTRACE_GETREGS, thread, NULL, &registers) == 0 &&
         hk_bench_x86_ends_rep_copy(registers.rip);
}

static bool is_in_rep_copy(const tracing *shared) {
  return shared->rep_address && hk_bench_x86_rep_copy(&shared->rep);
}

static hk_x86_instruction read_instruction(pid_t thread, uintptr_t address) {
  /* Aligned words, because the page after an instruction's last need not be mapped. */
  long words[5] = {0};
  uintptr_t skipped = address % sizeof(long);
  hk_x86_instruction instruction = {0};
  for (size_t i = 0; i < 3; i++) {
    words[i] = ptrace(PTRACE_PEEKTEXT, thread, address - skipped + i * sizeof(long), NULL);
    instruction = hk_bench_x86_decode((const uint8_t *)words + skipped);
    if (skipped + instruction.length <= (i + 1) * sizeof(long))
      break;
  }
  return instruction;
}

/* Records the instruction that is about to run. A rep instruction would stop once for each round,
 * so the thread runs a copy of it freely. */
static bool record_step(pid_t thread, tracing *shared) {
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) != 0)
    return false;
  uint64_t stopped_at = registers.rip;
  if (stopped_at == shared->rep_address)
    return true;
  if (shared->rep_address) {
    uint64_t rounds = shared->rep_rounds - registers.rcx;
    if (shared->rep.short_addresses)
      rounds = (uint32_t)rounds;
    hk_bench_trace_bytes(shared->trace, rounds * shared->rep.element_bytes);
    if (is_in_rep_copy(shared))
      registers.rip = shared->rep_address + shared->rep.length;
    shared->rep_address = 0;
  }
  hk_x86_instruction next = read_instruction(thread, registers.rip);
  hk_bench_trace_step(shared->trace, registers.rip, registers.rsp, next.kind == HK_X86_CALL);
  if (next.kind == HK_X86_REP) {
    shared->rep = next;
    shared->rep_address = registers.rip;
    shared->rep_rounds = registers.rcx;
    if (is_in_rep_copy(shared))
      registers.rip = hk_bench_x86_rep_copy(&next);
  }
  return registers.rip == stopped_at || ptrace(PTRACE_SETREGS, thread, NULL, &registers) == 0;
}

#else

#define HAS_SITES false
#define is_end_of_rep(thread, shared) false
#define is_in_rep_copy(shared) false

static bool record_step(pid_t thread, tracing *shared) {
  (void)thread;
  hk_bench_trace *trace = shared->trace;
  trace->steps[trace->run]++;
  hk_bench_progress_show(&trace->progress, trace->run, ++trace->seen);
  return true;
}

#endif

static bool step_until_finished(pid_t thread, tracing *shared) {
  for (;;) {
    siginfo_t stop;
    if (!wait_for_stop(thread, &stop))
      return false;
    bool stepped = stop.si_signo == SIGTRAP && stop.si_code > 0 &&
                   (stop.si_code != SI_KERNEL || is_end_of_rep(thread, shared));
    void *signal_to_deliver = (void *)(intptr_t)(stepped ? 0 : stop.si_signo);

    int phase = atomic_load(&shared->phase);
    if (phase == PERMITTED)
      atomic_store(&shared->phase, ATTACHED);
    if (phase == FINISHED)
      return ptrace(PTRACE_DETACH, thread, NULL, signal_to_deliver) == 0;
    if (phase == COUNTING && stepped && !record_step(thread, shared))
      return false;
    if (ptrace(is_in_rep_copy(shared) ? PTRACE_CONT : PTRACE_SINGLESTEP, thread, NULL,
               signal_to_deliver) != 0)
      return false;
  }
}

static _Noreturn void run_tracer(pid_t process, pid_t thread, tracing *shared) {
  while (atomic_load(&shared->phase) == STARTING && getppid() == process)
    sched_yield();
  shared->complete = ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0 &&
                     ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) == 0 &&
                     step_until_finished(thread, shared);
  shared->error = errno;
  _exit(0);
}

/* ---- The counted thread ---- */

static bool has_exited(pid_t tracer) {
  siginfo_t info = {0};
  return waitid(P_PID, (id_t)tracer, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 ||
         info.si_pid != 0;
}

static void wait_for_exit(pid_t tracer) {
  while (waitpid(tracer, NULL, __WALL) < 0 && errno == EINTR) {
  }
}

static hk_bench_status await_tracer(tracing *shared) {
  /* Yama asks for this permission. Without Yama the call fails, and nothing needs it. */
  bool permitted = prctl(PR_SET_PTRACER, (unsigned long)shared->tracer, 0UL, 0UL, 0UL) == 0;
  atomic_store(&shared->phase, PERMITTED);
  while (atomic_load(&shared->phase) != ATTACHED && !has_exited(shared->tracer))
    sched_yield();
  if (atomic_load(&shared->phase) == ATTACHED)
    return HK_BENCH_OK;
  wait_for_exit(shared->tracer);
  return HK_BENCH_FAIL(
      HK_BENCH_ERROR_UNAVAILABLE, "ptrace: cannot attach: %s; detach any debugger, and %s",
      strerror(shared->error),
      permitted ? "set kernel.yama.ptrace_scope to 1 or less" : "allow ptrace in the container");
}

/* A bare clone runs none of the caller's fork handlers, and with no exit signal the child is
 * hidden from the caller's SIGCHLD handler and waits. It keeps all signals blocked. */
static hk_bench_status start_tracer(tracing *shared) {
  sigset_t mask;
  sigfillset(&mask);
  pthread_sigmask(SIG_SETMASK, &mask, &shared->callers_mask);
  pid_t process = getpid(), thread = gettid();
  pid_t tracer = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (tracer == 0)
    run_tracer(process, thread, shared);
  int error = errno;
  shared->tracer = tracer;

  /* A step with SIGTRAP blocked would reset the caller's handler. */
  mask = shared->callers_mask;
  sigdelset(&mask, SIGTRAP);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (tracer < 0)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "ptrace: cannot start the tracer: %s",
                         strerror(error));
  return await_tracer(shared);
}

/* The kernel resets SIGTRAP's action at any step while it is ignored or blocked. So it must not be
 * blocked inside the caller's own handler, and the action is put back afterwards. */
static bool keep_action(tracing *shared) {
  if (sigaction(SIGTRAP, NULL, &shared->callers_action) != 0)
    return false;
  struct sigaction unblocked = shared->callers_action;
  unblocked.sa_flags |= SA_NODEFER;
  sigdelset(&unblocked.sa_mask, SIGTRAP);
  return sigaction(SIGTRAP, &unblocked, NULL) == 0;
}

/* Returns an errno value, or 0. */
static int restore_and_unlock(const tracing *shared) {
  int error = pthread_sigmask(SIG_SETMASK, &shared->callers_mask, NULL);
  if (sigaction(SIGTRAP, &shared->callers_action, NULL) != 0)
    error = errno;
  pthread_mutex_unlock(&tracer_lock);
  return error;
}

static hk_bench_status start(void *state, hk_bench_trace *trace) {
  tracing *shared = state;
  *shared = (tracing){.trace = trace};
  pthread_mutex_lock(&tracer_lock);
  if (!keep_action(shared)) {
    pthread_mutex_unlock(&tracer_lock);
    return HK_BENCH_FAIL(HK_BENCH_ERROR_UNAVAILABLE, "ptrace: cannot set SIGTRAP's action: %s",
                         strerror(errno));
  }
  hk_bench_status status = start_tracer(shared);
  if (status == HK_BENCH_OK)
    atomic_store(&shared->phase, COUNTING);
  else
    restore_and_unlock(shared);
  return status;
}

static hk_bench_status stop(void *state, hk_bench_trace *trace) {
  (void)trace;
  tracing *shared = state;
  atomic_store(&shared->phase, FINISHED);
  wait_for_exit(shared->tracer);
  int error = restore_and_unlock(shared);
  if (!shared->complete)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT,
                         "ptrace: stepping broke off: %s; use another counter",
                         strerror(shared->error));
  if (error)
    return HK_BENCH_FAIL(HK_BENCH_ERROR_COUNT, "ptrace: cannot restore SIGTRAP's action: %s",
                         strerror(error));
  return HK_BENCH_OK;
}

const hk_bench_method hk_bench_ptrace = {"ptrace", HAS_SITES, sizeof(tracing), start, stop, NULL};
