/* The perf counter, and the choice of a counter. Few machines have the hardware event, so the
 * linker sends the library's syscall() here, where a fake or a software event can stand in. */
#include <errno.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counting.h"

typedef enum behaviour {
  REAL,
  PAGE_FAULTS, /* the kernel's software event, in place of instructions */
  FAKE,        /* 1000 + 5 an iteration of fake_loop, and what `periodic` adds */
  FAKE_STILL,
  FAKE_MULTIPLEXED,
  FAKE_EVICTED,
  FAKE_OLD_KERNEL, /* refuses a PMU in the config */
  FORBIDDEN,
  ALL_FORBIDDEN /* also sigaction and executable memory, which the other counters need */
} behaviour;

static behaviour kernel;
static struct perf_event_attr requested;
static long requested_thread, requested_cpu;
static int fake_event = -1; /* the writing end of the pipe that stands for the latest event */
static unsigned opened;

static void give_reading(uint64_t value, uint64_t enabled, uint64_t running) {
  const uint64_t reading[] = {value, enabled, running};
  require(write(fake_event, reading, sizeof reading) == sizeof reading);
}

static void end_fake_event(void) {
  if (fake_event >= 0)
    close(fake_event);
  fake_event = -1;
}

/* With `trial`, both readings are there at once, for the library's own trial loop: its long runs
 * come after its first, so a count that grows with each opening passes. */
static bool trial;

static long open_fake(void) {
  int ends[2];
  require(pipe(ends) == 0);
  end_fake_event();
  fake_event = ends[1];
  opened++;
  give_reading(77, 10, 10);
  if (trial)
    give_reading(77 + (kernel == FAKE_STILL ? 0 : 100 * (uint64_t)opened), 20, 20);
  return ends[0];
}

static unsigned tick, periodic; /* every 8th iteration takes `periodic` more */
static int cpus_allowed;

static void fake_loop(void *user, size_t iterations) {
  (void)user;
  if (fake_event < 0) /* the uncounted run */
    return;
  uint64_t value = 77 + 1000;
  for (size_t i = 0; i < iterations; i++)
    value += 5 + (tick++ % 8 ? 0 : periodic);
  cpu_set_t cpus;
  require(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  cpus_allowed = CPU_COUNT(&cpus);
  if (kernel != FAKE_EVICTED)
    give_reading(value, 20, kernel == FAKE_MULTIPLEXED ? 19 : 20);
  end_fake_event();
}

/* The library looks for PMUs here; by default there are none. */
static const char *pmus = "/nonexistent";

int __real_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *out);

int __wrap_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *out) {
  static const char devices[] = "/sys/bus/event_source/devices";
  char moved[4096];
  if (kernel == REAL || strncmp(pattern, devices, strlen(devices)) != 0)
    return __real_glob(pattern, flags, on_error, out);
  snprintf(moved, sizeof moved, "%s%s", pmus, pattern + strlen(devices));
  return __real_glob(moved, flags, on_error, out);
}

void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  if (kernel != ALL_FORBIDDEN || !(protection & PROT_EXEC))
    return __real_mmap(address, size, protection, flags, fd, offset);
  errno = EACCES;
  return MAP_FAILED;
}

long __real_syscall(long number, ...);

/* Both of the library's calls pass five arguments. */
long __wrap_syscall(long number, long a, long b, long c, long d, long e) {
  if ((kernel == FORBIDDEN || kernel == ALL_FORBIDDEN) && number == SYS_perf_event_open) {
    errno = EACCES;
    return -1;
  }
  if (number != SYS_perf_event_open || kernel == REAL)
    return __real_syscall(number, a, b, c, d, e);
  requested = *(const struct perf_event_attr *)a;
  requested_thread = b;
  requested_cpu = c;
  if (kernel == FAKE_OLD_KERNEL && requested.config >> 32) {
    errno = ENOENT;
    return -1;
  }
  if (kernel != PAGE_FAULTS || trial)
    return open_fake();
  struct perf_event_attr software = requested;
  software.type = PERF_TYPE_SOFTWARE;
  software.config = PERF_COUNT_SW_PAGE_FAULTS;
  return __real_syscall(number, &software, b, c, d, e);
}

int __real_sigaction(int number, const struct sigaction *action, struct sigaction *old);

int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  if (kernel != ALL_FORBIDDEN)
    return __real_sigaction(number, action, old);
  errno = EPERM;
  return -1;
}

static hk_bench_status create_with(behaviour wanted, const char *counter, hk_bench **out) {
  kernel = wanted;
  trial = true;
  hk_bench_status status = hk_bench_create(counter, out);
  trial = false;
  end_fake_event();
  return status;
}

static hk_bench_status count_fake(behaviour wanted, double *out) {
  hk_bench *bench = NULL;
  assert_bench_ok(create_with(wanted, "perf", &bench));
  hk_bench_status status = hk_bench_count(bench, fake_loop, NULL, NULL, 10, out);
  hk_bench_destroy(bench);
  return status;
}

static void counts_this_threads_user_instructions_pinned(void **state) {
  (void)state;
  double count = 0;
  assert_bench_ok(count_fake(FAKE, &count));
  assert_count(count, 5);
  assert_int_equal(requested.type, PERF_TYPE_HARDWARE);
  assert_int_equal(requested.config, PERF_COUNT_HW_INSTRUCTIONS);
  assert_true(requested.pinned && requested.exclude_kernel && requested.exclude_hv);
  assert_false(requested.exclude_user || requested.inherit || requested.disabled);
  assert_true(requested_thread == 0 && requested_cpu == -1);
}

/* The short runs have ticks 0, 1 and 35, and the long ones 13 to 34. */
static void periodic_work_is_counted_in_full(void **state) {
  (void)state;
  double count = 0;
  tick = 0;
  periodic = 600;
  hk_bench_status status = count_fake(FAKE, &count);
  periodic = 0;
  assert_bench_ok(status);
  assert_count(count, 5 + 3 * 600 / 20.0);
}

static void describe_pmu(const char *name, const char *cpus, const char *type) {
  require(mkdir(text_of("%s/%s", pmus, name), 0700) == 0);
  write_file(pmus, text_of("%s/cpus", name), cpus);
  write_file(pmus, text_of("%s/type", name), type);
}

static void an_efficiency_core_counts_on_its_own_pmu(void **state) {
  (void)state;
  char *directory = make_directory();
  pmus = directory;
  describe_pmu("a_cpu_core", "5000-5015\n", "4\n");
  describe_pmu("b_cpu_atom", "6000,0-4095\n", "10\n");
  cpu_set_t before, after;
  require(sched_getaffinity(0, sizeof before, &before) == 0);

  double count = 0;
  assert_bench_ok(count_fake(FAKE, &count));
  assert_count(count, 5);
  assert_int_equal(requested.config, UINT64_C(10) << 32 | PERF_COUNT_HW_INSTRUCTIONS);
  assert_int_equal(cpus_allowed, 1);

  assert_bench_ok(count_fake(FAKE_OLD_KERNEL, &count));
  assert_count(count, 5);
  assert_true(requested.config == PERF_COUNT_HW_INSTRUCTIONS && CPU_ISSET(requested_cpu, &before));

  require(sched_getaffinity(0, sizeof after, &after) == 0);
  assert_true(CPU_EQUAL(&before, &after));
  pmus = "/nonexistent";
  remove_directory(directory);
}

static void totals_cannot_exclude_an_object(void **state) {
  (void)state;
  hk_bench *bench = NULL;
  assert_bench_ok(create_with(FAKE, "perf", &bench));
  assert_bench_fails(hk_bench_exclude(bench, "libc.so*"), HK_BENCH_ERROR_UNAVAILABLE,
                     "perf cannot");
  hk_bench_destroy(bench);
}

static void partial_counts_are_refused(void **state) {
  (void)state;
  double count = 0;
  assert_bench_fails(count_fake(FAKE_MULTIPLEXED, &count), HK_BENCH_ERROR_COUNT, "multiplexed");
  assert_bench_fails(count_fake(FAKE_EVICTED, &count), HK_BENCH_ERROR_COUNT, "no hardware counter");
}

static void loop_of_3_page_faults(void *user, size_t iterations) {
  (void)user;
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  static volatile char *memory;
  if (!memory)
    memory = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED);
  for (size_t i = 0; i < iterations; i++) {
    memory[0] = memory[page] = memory[2 * page] = 1;
    require(madvise((void *)memory, 3 * page, MADV_DONTNEED) == 0);
  }
}

static void reads_a_real_software_event(void **state) {
  (void)state;
  hk_bench *bench = NULL;
  double count = 0;
  assert_bench_ok(create_with(PAGE_FAULTS, "perf", &bench));
  hk_bench_status status = hk_bench_count(bench, loop_of_3_page_faults, NULL, NULL, 20, &count);
  hk_bench_destroy(bench);
  if (status == HK_BENCH_ERROR_UNAVAILABLE) {
    print_message("%s\n", hk_bench_last_error());
    skip();
  }
  assert_bench_ok(status);
  assert_count(count, 3);
}

static void the_hardware_event_agrees_with_stepping(void **state) {
  (void)state;
  hk_bench *hardware = NULL;
  if (create_with(REAL, "perf", &hardware) == HK_BENCH_ERROR_UNAVAILABLE) {
    print_message("%s\n", hk_bench_last_error());
    skip();
  }
  double count = count_loop(hardware, loop_of_37, NULL, 100);
  hk_bench_destroy(hardware);
  hk_bench *stepping = open_counter("ptrace");
  /* An interrupt can add one to a run's total. */
  assert_float_equal(count, count_loop(stepping, loop_of_37, NULL, 100), 0.02);
  hk_bench_destroy(stepping);
}

static const char *chosen(behaviour wanted, const char *counter) {
  hk_bench *bench = NULL;
  assert_bench_ok(create_with(wanted, counter, &bench));
  const char *name = hk_bench_counter(bench);
  hk_bench_destroy(bench);
  return name;
}

static void another_counter_stands_in_only_when_none_is_named(void **state) {
  (void)state;
  kernel = REAL;
  hk_bench_destroy(open_counter("ptrace"));
#ifdef __x86_64__
  assert_string_equal(chosen(FAKE, NULL), "translate");
#else
  assert_string_equal(chosen(FAKE, NULL), "perf");
#endif
  assert_string_not_equal(chosen(FORBIDDEN, NULL), "perf");
  assert_string_not_equal(chosen(FAKE_STILL, "auto"), "perf");

  hk_bench *bench = NULL;
  assert_bench_fails(create_with(FORBIDDEN, "perf", &bench), HK_BENCH_ERROR_UNAVAILABLE,
                     "perf_event_paranoid");
  assert_bench_fails(create_with(FAKE_STILL, "perf", &bench), HK_BENCH_ERROR_UNAVAILABLE,
                     "was not counted");
  assert_bench_fails(create_with(REAL, "callgrind", &bench), HK_BENCH_ERROR_UNAVAILABLE,
                     "valgrind");
  assert_null(bench);

  assert_int_equal(setenv("HKCACHE_COUNTER", "ptrace", 1), 0);
  assert_string_equal(chosen(FAKE, NULL), "ptrace");
  assert_string_equal(chosen(FAKE, "perf"), "perf");
  assert_int_equal(setenv("HKCACHE_COUNTER", "pref", 1), 0);
  assert_bench_fails(create_with(FAKE, NULL, &bench), HK_BENCH_ERROR_INVALID,
                     "\"pref\" in HKCACHE_COUNTER");
  assert_int_equal(unsetenv("HKCACHE_COUNTER"), 0);
}

static void no_working_counter_is_an_error(void **state) {
  (void)state;
  static const char *const reasons[] = {"no instruction counter works",
                                        "\n  perf: ",
                                        "\n  trap: ",
                                        "\n  ptrace: ",
                                        "\n  callgrind: ",
                                        "\n  translate: "};
  hk_bench *bench = NULL;
  hk_bench_status status = create_with(ALL_FORBIDDEN, NULL, &bench);
  for (size_t i = 0; i < LENGTH(reasons); i++)
    assert_bench_fails(status, HK_BENCH_ERROR_UNAVAILABLE, reasons[i]);
  assert_null(bench);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(counts_this_threads_user_instructions_pinned),
      cmocka_unit_test(periodic_work_is_counted_in_full),
      cmocka_unit_test(an_efficiency_core_counts_on_its_own_pmu),
      cmocka_unit_test(totals_cannot_exclude_an_object),
      cmocka_unit_test(partial_counts_are_refused),
      cmocka_unit_test(reads_a_real_software_event),
      cmocka_unit_test(the_hardware_event_agrees_with_stepping),
      cmocka_unit_test(another_counter_stands_in_only_when_none_is_named),
      cmocka_unit_test(no_working_counter_is_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
