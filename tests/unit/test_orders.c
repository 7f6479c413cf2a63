/* Orders of events that chance hardly ever gives, each of them forced. */
#include <fcntl.h>
#include <linux/membarrier.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hkcache/observe.h>

#include "cache/cache.h"
#include "kernel/def.h"
#include "support/support.h"

static const char one_text[] = "void value(int *out) { *out = 1; }";
static const char two_text[] = "void value(int *out) { *out = 2; }";

static hk_def *define_file(fixture *f, const char *text) {
  return define_from(f, NULL, write_file(f->directory, "k.c", text), "value",
                     PARAMS(HK_PARAM(int *)));
}

/* ---- Exit and fork ---- */

static fixture *in_child;
static hk_def *wanted;

/* The alarm only turns a hang into a failure. */
static void assert_exits_cleanly(fixture *f, void (*body)(void)) {
  in_child = f;
  wanted = define(f, one_text, "value", HK_PARAM(int *));
  fflush(NULL);
  pid_t child = fork_when_quiet();
  if (child == 0) {
    alarm(60);
    body();
    _exit(2);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

static void end_without_a_leak_check(void) {
  _exit(0);
}

static void exit_with_a_worker_waiting(void *user, const char *kernel, hk_target *target,
                                       const hk_options *options) {
  (void)user, (void)kernel;
  hk_kernel *none;
  if (hk_lookup_nowait(wanted, target, options, &none))
    _exit(3);
  for (bool waits = false; !waits; usleep(100)) {
    hk_lock();
    waits = wanted->declared->program->module_set.modules->flight.waiters;
    hk_unlock();
  }
  exit(0);
}

static void compile_while_frozen(void) {
  atexit(end_without_a_leak_check);
  hk_cache_freeze(in_child->cache, exit_with_a_worker_waiting, NULL);
  hk_cached_lookup(wanted, in_child->target, NULL);
}

static void exit_does_not_wait_for_its_own_flight(void **state) {
  USE_FIXTURE;
  assert_exits_cleanly(f, compile_while_frozen);
}

static size_t warm_up_and_count_cancelled(void) {
  hk_warmup *warmup;
  hk_warmup_progress progress = {.struct_size = sizeof progress};
  if (hk_warmup_start(&(hk_warmup_item){wanted, in_child->target, NULL}, 1, 0, &warmup) ||
      hk_warmup_wait(warmup, -1, &progress))
    _exit(3);
  hk_warmup_destroy(warmup);
  return progress.cancelled;
}

static void warm_up_late(void) {
  _exit(warm_up_and_count_cancelled() != 1);
}

static void warm_up_and_exit(void) {
  atexit(warm_up_late);
  if (warm_up_and_count_cancelled() == 0)
    exit(0);
}

static void no_task_begins_once_exit_has_waited(void **state) {
  USE_FIXTURE;
  assert_exits_cleanly(f, warm_up_and_exit);
}

static hk_status generate_one(void *user, hk_target *target, const hk_options *options,
                              hk_output *output) {
  (void)user, (void)target, (void)options;
  return hk_output_code(output, HK_FORMAT_SOURCE, one_text, 0);
}

static void warm_up_in_a_new_child(void) {
  pid_t child = fork();
  if (child == 0) {
    const hk_source source = {
        .struct_size = sizeof source, .key = "1", .key_size = 1, .generate = generate_one};
    _exit(hk_def_create(&source, &(hk_entry){"value", PARAMS(HK_PARAM(int *)), NULL}, 1, &wanted) ||
          warm_up_and_count_cancelled());
  }
  int status;
  _exit(waitpid(child, &status, 0) != child || status);
}

static void fork_while_exiting(void) {
  atexit(warm_up_in_a_new_child);
  if (warm_up_and_count_cancelled() == 0)
    exit(0);
}

static void the_child_of_an_exiting_process_may_call_back_on_workers(void **state) {
  USE_FIXTURE;
  if (test_is_sanitized()) /* they allow no new thread after a fork beside another */
    skip();
  assert_exits_cleanly(f, fork_while_exiting);
}

/* Makes membarrier's registration last only for one process, as under gVisor. */
long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e) {
  static _Atomic pid_t registered;
  if (number == SYS_membarrier && (int)a == MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
    registered = getpid();
  else if (number == SYS_membarrier && registered != getpid())
    return -1;
  return __real_syscall(number, a, b, c, d, e);
}

static void load_and_trim(void) {
  _exit(!hk_cached_lookup(wanted, in_child->target, NULL) ||
        hk_cache_trim(in_child->cache, 0) != 1);
}

static void a_child_registers_for_membarrier_again(void **state) {
  USE_FIXTURE;
  must_lookup(define(f, one_text, "value", HK_PARAM(int *)), f->target, NULL);
  assert_int_equal(hk_cache_trim(f->cache, 0), 1);
  assert_exits_cleanly(f, load_and_trim);
}

/* Made before the library's key, so its destructor runs first. */
static pthread_key_t early_key;
static sem_t is_ending, may_end;

static void pause_ending(void *pauses) {
  if (*(bool *)pauses) {
    sem_post(&is_ending);
    sem_wait(&may_end);
  }
}

static void *end_after_setting_a_key(void *pauses) {
  if (*(bool *)pauses)
    hk_cached_lookup(NULL, NULL, NULL); /* which gives the thread its struct */
  pthread_setspecific(early_key, pauses);
  return NULL;
}

static void run_a_thread(void) {
  pthread_t thread;
  bool pauses = false;
  _exit(pthread_create(&thread, NULL, end_after_setting_a_key, &pauses) ||
        pthread_join(thread, NULL));
}

static void a_new_thread_in_a_child_may_inherit_a_dead_ones_keys(void **state) {
  USE_FIXTURE;
  if (test_is_sanitized()) /* they allow no new thread after a fork beside another */
    skip();
  sem_init(&is_ending, 0, 0);
  sem_init(&may_end, 0, 0);
  pthread_t thread;
  static bool pauses = true;
  assert_int_equal(pthread_create(&thread, NULL, end_after_setting_a_key, &pauses), 0);
  sem_wait(&is_ending);
  assert_exits_cleanly(f, run_a_thread);
  sem_post(&may_end);
  pthread_join(thread, NULL);
}

/* ---- A listener that launches while a launch reloads ---- */

static hk_kernel *launched_by_listener;
static hk_cache *trimmed_cache;
static size_t evicted_while_running;

static void launch_on_reload(void *user, const hk_event *event) {
  (void)user;
  if (event->kind == HK_EVENT_RELOAD)
    hk_launch(launched_by_listener, NULL, (void *[]){&(int *){&(int){0}}});
}

static void trim_inside_kernel(void) {
  volatile char overwritten[16384]; /* where the listener's launch had its frame */
  for (size_t i = 0; i < sizeof overwritten; i++)
    overwritten[i] = 0;
  evicted_while_running = hk_cache_trim(trimmed_cache, 0) + (size_t)overwritten[0];
}

static void a_reloaded_kernel_stays_loaded_though_a_listener_has_launched(void **state) {
  USE_FIXTURE;
  hk_kernel *outer =
      must_lookup(define(f, "void k(void *f) { ((void (*)(void))f)(); __asm__ volatile(\"\"); }",
                         "k", HK_PARAM(void *)),
                  f->target, NULL);
  launched_by_listener =
      must_lookup(define(f, one_text, "value", HK_PARAM(int *)), f->target, NULL);
  assert_ok(hk_kernel_pin(launched_by_listener));
  assert_int_equal(hk_cache_trim(trimmed_cache = f->cache, 0), 1);
  assert_ok(hk_cache_listen(f->cache, launch_on_reload, NULL));
  void (*callback)(void) = trim_inside_kernel;
  evicted_while_running = SIZE_MAX;
  assert_ok(hk_launch(outer, NULL, (void *[]){&callback}));
  assert_int_equal(evicted_while_running, 0);
}

/* ---- Refresh ---- */

typedef struct creation {
  const char *path;
  hk_def *def;
} creation;

static void *create(void *argument) {
  creation *c = argument;
  hk_def_create(&(hk_source){.struct_size = sizeof(hk_source), .path = c->path},
                &(hk_entry){"value", PARAMS(HK_PARAM(int *)), NULL}, 1, &c->def);
  return NULL;
}

/* A pipe holds hk_def_create between opening the old file and listing the definition. */
static void a_definition_in_the_making_misses_no_refresh(void **state) {
  USE_FIXTURE;
  creation c = {.path = text_of("%s/k.c", f->directory)};
  assert_int_equal(mkfifo(c.path, 0600), 0);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, create, &c), 0);
  int old = open(c.path, O_WRONLY | O_CLOEXEC);
  assert_int_equal(rename(write_file(f->directory, "new.c", two_text), c.path), 0);
  assert_ok(hk_cache_refresh(f->cache));
  assert_int_equal(write(old, one_text, strlen(one_text)), strlen(one_text));
  close(old);
  pthread_join(thread, NULL);
  assert_int_equal(run_for_int(f->target, must_lookup(fixture_keep(f, c.def), f->target, NULL)), 2);
}

static void an_evicted_module_keeps_its_code_if_the_new_will_not_load(void **state) {
  USE_FIXTURE;
  hk_kernel *kernel = must_lookup(define_file(f, one_text), f->target, NULL);
  assert_int_equal(hk_cache_trim(f->cache, 0), 1);
  write_file(f->directory, "k.c", "int absent(void);\nvoid value(int *out) { *out = absent(); }");
  assert_fails(hk_cache_refresh(f->cache), HK_ERROR_COMPILE, "absent");
  assert_int_equal(run_for_int(f->target, kernel), 1);
}

static bool holds_failures;
static sem_t failed, resumed;

hk_kernel *__real_hk_handle_resolve(hk_def *def, hk_target *target, const hk_options *options);
hk_kernel *__wrap_hk_handle_resolve(hk_def *def, hk_target *target, const hk_options *options) {
  hk_kernel *kernel = __real_hk_handle_resolve(def, target, options);
  if (!kernel && holds_failures) {
    sem_post(&failed);
    sem_wait(&resumed);
  }
  return kernel;
}

static void a_background_failure_does_not_outlive_a_refresh(void **state) {
  USE_FIXTURE;
  sem_init(&failed, 0, 0);
  sem_init(&resumed, 0, 0);
  holds_failures = true;
  hk_def *def = define_file(f, "broken");
  hk_kernel *kernel;
  assert_ok(hk_lookup_nowait(def, f->target, NULL, &kernel));
  sem_wait(&failed);
  holds_failures = false;
  write_file(f->directory, "k.c", two_text);
  assert_ok(hk_cache_refresh(f->cache));
  sem_post(&resumed);
  for (; !kernel; usleep(1000))
    assert_ok(hk_lookup_nowait(def, f->target, NULL, &kernel));
  assert_int_equal(run_for_int(f->target, kernel), 2);
}

/* ---- Close ---- */

static hk_status open_idle_device(const hk_device_spec *spec, hk_device **out) {
  (void)spec;
  static hk_device device = {.form = "", .name = "idle", .architecture = ""};
  *out = &device;
  return HK_OK;
}

static void close_idle_device(hk_device *device) {
  (void)device;
}

typedef struct closing {
  hk_cache *cache;
  hk_target *target;
  atomic_bool is_closing, is_in_use, was_in_use_after_close;
} closing;

static void destroy_close_or_use(int index, void *shared) {
  closing *c = shared;
  if (index == 0) {
    hk_cache_destroy(c->cache);
  } else if (index == 1) {
    for (; hk_target_enter(c->target) == HK_OK; usleep(100))
      hk_target_leave(c->target);
    c->is_closing = true;
    hk_target_close(c->target);
    c->was_in_use_after_close = c->is_in_use;
  } else {
    while (!c->is_closing)
      usleep(100);
    usleep(50000); /* a chance for a close that does not wait */
    c->is_in_use = false;
    hk_target_leave(c->target);
  }
}

static void a_close_waits_while_the_end_of_its_cache_does(void **state) {
  USE_FIXTURE;
  static const hk_backend driver = {
      .name = "idle", .open = open_idle_device, .close = close_idle_device};
  closing c = {.cache = f->cache, .is_in_use = true};
  assert_ok(hk_target_open_device(&f->cache->state, &driver, (hk_device_spec){0}, &c.target));
  assert_ok(hk_target_enter(c.target));
  run_threads(3, destroy_close_or_use, &c);
  assert_false(c.was_in_use_after_close);
}

int main(void) {
  pthread_key_create(&early_key, pause_ending);
  /* Those that fork come first: under ThreadSanitizer the parent may have no other thread. */
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(exit_does_not_wait_for_its_own_flight),
      FIXTURE_TEST(no_task_begins_once_exit_has_waited),
      FIXTURE_TEST(the_child_of_an_exiting_process_may_call_back_on_workers),
      FIXTURE_TEST(a_child_registers_for_membarrier_again),
      FIXTURE_TEST(a_new_thread_in_a_child_may_inherit_a_dead_ones_keys),
      FIXTURE_TEST(a_reloaded_kernel_stays_loaded_though_a_listener_has_launched),
      FIXTURE_TEST(a_definition_in_the_making_misses_no_refresh),
      FIXTURE_TEST(an_evicted_module_keeps_its_code_if_the_new_will_not_load),
      FIXTURE_TEST(a_background_failure_does_not_outlive_a_refresh),
      FIXTURE_TEST(a_close_waits_while_the_end_of_its_cache_does),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
