/* The copies that the `translate` counter runs must do what their originals do. */
#include <dlfcn.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../bench/lib/x86.h"
#include "counting.h"

/* `line` is objdump's: an address, a tab, the bytes, a tab and the instruction. */
static bool check_decoding(char *line) {
  char *bytes = strstr(line, ":\t"), *text = bytes ? strchr(bytes + 2, '\t') : NULL;
  if (!text)
    return false;
  *text++ = '\0';
  uint8_t code[2 * HK_X86_MAX_BYTES] = {0};
  size_t length = 0;
  for (char *at = bytes + 2; at[strspn(at, " ")] && length < HK_X86_MAX_BYTES;)
    code[length++] = (uint8_t)strtoul(at, &at, 16);
  /* objdump joins fwait to the instruction after it. */
  size_t skipped = code[0] == 0x9b && length > 1;
  hk_x86_instruction found = hk_bench_x86_decode(code + skipped);
  text[strcspn(text, "<#")] = '\0';
  if (found.kind == HK_X86_UNKNOWN && strstr(text, "xbegin"))
    return true;
  if (found.kind == HK_X86_UNKNOWN || skipped + found.length != length ||
      !found.relative_at != !strstr(text, "(%rip)") ||
      (found.kind == HK_X86_CALL) != (strstr(text, "call") && !strstr(text, "syscall")) ||
      (found.kind == HK_X86_JUMP) != (strstr(text, "jmp") != NULL) ||
      (found.kind == HK_X86_BRANCH) != (*text == 'j' && text[1] != 'm'))
    test_stop(__FILE__, __LINE__, "%s %s has kind %d and length %d", line, text, found.kind,
              found.length);
  return true;
}

/* The C library has code for every extension, up to AVX-512. */
static void decodes_the_c_library_as_objdump_does(void **state) {
  (void)state;
  hk_bench_destroy(open_counter("translate"));
  Dl_info library;
  require(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library));
  const char *path = getenv("HK_TEST_DECODE") ? getenv("HK_TEST_DECODE") : library.dli_fname;
  /* NOLINTNEXTLINE(cert-env33-c): the path is the loader's, or the developer's own. */
  FILE *listing = popen(text_of("objdump -d --insn-width=16 '%s'", path), "r");
  require(listing);
  size_t checked = 0;
  for (char line[4096]; fgets(line, sizeof line, listing);)
    checked += check_decoding(line);
  if (WEXITSTATUS(pclose(listing)) == 127)
    skip();
  assert_true(checked > 100000);
}

#ifdef __x86_64__

/* Gives the count of `translate`, which must be that of `trap`. */
static double count_both_ways(hk_bench_loop_fn *loop, void *user) {
  hk_bench *translate = open_counter("translate"), *trap = open_counter("trap");
  hk_bench_figures copied = figures_of(translate, loop, user, 1);
  hk_bench_figures stepped = figures_of(trap, loop, user, 1);
  hk_bench_destroy(translate);
  hk_bench_destroy(trap);
  assert_count(copied.instructions, stepped.instructions);
  assert_count(copied.rep_bytes, stepped.rep_bytes);
  return copied.instructions;
}

static void loop_through_the_c_library(void *user, size_t iterations) {
  static char text[64];
  static jmp_buf back;
  static volatile double two = 2;
  static size_t i;
  for (i = 0; i < iterations; i++) {
    snprintf(text, sizeof text, "%.6f %Lg", pow(two, 0.5), (long double)two / 3);
    *(bool *)user |= strcmp(text, "1.414214 0.666667") != 0;
    if (!_setjmp(back))
      _longjmp(back, 1);
  }
}

static void agrees_with_stepping_through_the_c_library(void **state) {
  (void)state;
  bool wrong = false;
  assert_true(count_both_ways(loop_through_the_c_library, &wrong) > 1000);
  assert_false(wrong);
}

/* Returns 42 if the red zone, the flags and rcx last through each form of jump and call. */
long odd_jumps(void);
__asm__(".pushsection .text\n"
        "odd_jumps:\n"
        "  movq $30, -128(%rsp)\n"
        "  lea 1f(%rip), %rax\n"
        "  mov %rax, -8(%rsp)\n"
        "  stc\n"
        "  jmp *-8(%rsp)\n"
        "1:mov -128(%rsp), %rax\n"
        "  adc $0, %rax\n"
        "  mov $9, %ecx\n"
        "2:inc %rax\n"
        "  loop 2b\n"
        "  jrcxz 3f\n"
        "  ud2\n"
        "3:lea 4f(%rip), %r11\n"
        "  push %r12\n"
        "  push %r11\n"
        "  call *(%rsp)\n"
        "  mov %rsp, %r12\n"
        "  call *(%r12)\n"
        "  pop %r11\n"
        "  pop %r12\n"
        "  std\n"
        "  lea 5f(%rip), %r11\n"
        "  notrack jmp *%r11\n"
        "5:pushfq\n"
        "  cld\n"
        "  pop %rcx\n"
        "  bt $10, %ecx\n"
        "  jc 6f\n"
        "  ud2\n"
        "4:inc %rax\n"
        "6:rep ret\n"
        ".popsection");

static void loop_of_odd_jumps(void *user, size_t iterations) {
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    *(bool *)user |= odd_jumps() != 42;
}

static void keeps_the_stack_and_the_flags(void **state) {
  (void)state;
  bool wrong = false;
  assert_true(count_both_ways(loop_of_odd_jumps, &wrong) > 40);
  assert_false(wrong);
}

typedef struct generated {
  uint8_t *code;
  bool wrong;
} generated;

static generated map_code(void) {
  void *page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(page != MAP_FAILED);
  return (generated){page, false};
}

static void loop_that_rewrites_code(void *user, size_t iterations) {
  generated *g = user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    memcpy(g->code, (uint8_t[]){0xb8, (uint8_t)i, 0, 0, 0, 0xc3}, 6); /* mov $i, %eax; ret */
    g->wrong |= ((int (*)(void))g->code)() != (uint8_t)i;
  }
}

static void follows_code_that_changes(void **state) {
  (void)state;
  generated g = map_code();
  hk_bench *bench = open_counter("translate");
  count_loop(bench, loop_that_rewrites_code, &g, 3000); /* more copies than one arena holds */
  hk_bench_destroy(bench);
  assert_false(g.wrong);
}

static void loop_with_a_rare_return(void *user, size_t iterations) {
  generated *g = user;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    g->wrong |= ((int (*)(void))g->code)() != 7;
}

static void what_cannot_be_copied_runs_and_is_an_error(void **state) {
  (void)state;
  generated g = map_code();
  memcpy(g.code, (uint8_t[]){0xb8, 7, 0, 0, 0, 0xc2, 0, 0}, 8); /* mov $7, %eax; ret $0 */
  hk_bench *bench = open_counter("translate");
  double count = 0;
  assert_bench_fails(hk_bench_count(bench, loop_with_a_rare_return, NULL, &g, 3, &count),
                     HK_BENCH_ERROR_COUNT, "HKCACHE_COUNTER=trap");
  assert_false(g.wrong);
  assert_count(count_loop(bench, loop_of_37, NULL, 4), 37);
  hk_bench_destroy(bench);
}

static void loop_that_forks(void *user, size_t iterations) {
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    pid_t child = fork();
    if (child == 0) {
      loop_of_37(NULL, 100000);
      _exit(5);
    }
    int status = 0;
    *(bool *)user |= waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 5;
  }
}

static void a_child_runs_uncounted(void **state) {
  (void)state;
  bool wrong = false;
  hk_bench *bench = open_counter("translate");
  assert_true(count_loop(bench, loop_that_forks, &wrong, 2) < 1000000);
  hk_bench_destroy(bench);
  assert_false(wrong);
}

static volatile sig_atomic_t alarms;

static void on_alarm(int number) {
  (void)number;
  alarms++;
}

static void loop_of_sums(void *user, size_t iterations) {
  double sum = 0;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i))
    sum += 0.5;
  *(bool *)user |= sum != (double)iterations / 2;
}

static void signals_and_vector_registers_do_not_mix(void **state) {
  (void)state;
  bool wrong = false;
  hk_bench *bench = open_counter("translate");
  double quiet = figures_of(bench, loop_of_sums, &wrong, 10).instructions, count = quiet;
  signal(SIGALRM, on_alarm);
  require(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
  while (alarms < 100 && count == quiet)
    count = figures_of(bench, loop_of_sums, &wrong, 50000).instructions;
  require(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
  hk_bench_destroy(bench);
  assert_count(count, quiet);
  assert_false(wrong);
}

#endif

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(decodes_the_c_library_as_objdump_does),
#ifdef __x86_64__
      cmocka_unit_test(agrees_with_stepping_through_the_c_library),
      cmocka_unit_test(keeps_the_stack_and_the_flags),
      cmocka_unit_test(follows_code_that_changes),
      cmocka_unit_test(what_cannot_be_copied_runs_and_is_an_error),
      cmocka_unit_test(a_child_runs_uncounted),
      cmocka_unit_test(signals_and_vector_registers_do_not_mix),
#endif
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
