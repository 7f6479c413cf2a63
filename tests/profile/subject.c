/* A program whose behaviour is known, because its arguments are a list of steps:
 *
 *   subject TARGET STEP...
 *
 * The steps are in `step` below. They share a current kernel and a current flag. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hkcache/batch.h>
#include <hkcache/hk.h>
#include <hkcache/memory.h>
#include <hkcache/warmup.h>

#include "cuda/double/control.h"
#include "foreign/foreign.h"

enum { THREADS = 4, KERNELS = 3, MAX_FLAGS = 16 };

static const char host_source[] = "int usleep(unsigned);\n"
                                  "void a(int us) { if (us) usleep(us); }\n"
                                  "void b(int us) {}\n"
                                  "void c(int us) {}\n";
static const char cuda_source[] = "extern \"C\" __global__ void a(int us) {}\n"
                                  "extern \"C\" __global__ void b(int us) {}\n"
                                  "extern \"C\" __global__ void c(int us) {}\n";
static const char opencl_source[] = "kernel void a(int us) {}\n"
                                    "kernel void b(int us) {}\n"
                                    "kernel void c(int us) {}\n";
HK_KERNEL(site, "void site(int us) {}", (int, us));

static const hk_param param = HK_PARAM(int);
static const char *source;
static const foreign_driver *foreign;
static hk_target *target;
static hk_def *defs[KERNELS], *def;
static const hk_options *options;
static hk_launch_config config = {.grid = {1}, .block = {1}};
static int kernel_us, pause_us;

static void require(bool holds) {
  if (holds)
    return;
  fprintf(stderr, "subject: %s\n", hk_last_error());
  exit(99);
}

static void define(void) {
  const hk_entry entries[KERNELS] = {
      {"a", &param, 1, NULL}, {"b", &param, 1, NULL}, {"c", &param, 1, NULL}};
  require(!hk_def_create(&(hk_source){.struct_size = sizeof(hk_source), .text = source}, entries,
                         KERNELS, defs));
  def = defs[0];
}

static void redefine(void) {
  for (size_t i = 0; i < KERNELS; i++)
    hk_def_release(defs[i]);
  define();
}

static void set_flags(char *list) {
  const char *flags[MAX_FLAGS];
  size_t count = 0;
  while (list && count < MAX_FLAGS)
    flags[count++] = strsep(&list, ",");
  require(!hk_options_intern(flags, count, &options));
}

static void launch(hk_def *which) {
  require(!hk_launch(hk_cached_lookup(which, target, options), &config, (void *[]){&kernel_us}));
  if (pause_us)
    usleep(pause_us);
}

static void *launch_many(void *count) {
  for (long i = 0; i < *(long *)count; i++)
    launch(def);
  return NULL;
}

static void launch_on_threads(long count) {
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++)
    require(!pthread_create(&threads[i], NULL, launch_many, &count));
  for (size_t i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
}

/* The journal prepares its next block on a brief thread. A fork beside that thread may leave a
 * sanitizer's allocator locked in the child. The wait is bounded, because ThreadSanitizer has a
 * thread that stays. */
static void wait_until_alone(void) {
  for (int pauses = 0; pauses < 10000; pauses++) {
    struct stat threads;
    require(stat("/proc/self/task", &threads) == 0);
    if (threads.st_nlink <= 3) /* two links, and one for each thread */
      return;
    usleep(1000);
  }
}

static void launch_in_child(long count) {
  wait_until_alone();
  pid_t child = fork();
  if (child == 0) {
    launch_many(&count);
    _exit(0);
  }
  int status;
  require(waitpid(child, &status, 0) == child && status == 0);
}

/* The sequence a, a, b, c, whose period is not that of any one kernel. */
static void launch_cycles(long count, bool is_batched) {
  require(!is_batched || !hk_batch_create(target, &config.batch));
  for (long i = 0; i < count; i++) {
    launch(defs[0]);
    for (size_t j = 0; j < KERNELS; j++)
      launch(defs[j]);
    require(!is_batched || !hk_batch_submit(config.batch, NULL));
  }
  hk_batch_destroy(config.batch);
  config.batch = NULL;
}

static void launch_at_random(long count) {
  for (uint64_t state = 1; count > 0; count--) {
    state = state * 6364136223846793005 + 1;
    launch(defs[(state >> 40) % KERNELS]);
  }
}

static void thrash(long count) {
  for (; count > 0; count--) {
    hk_cache_trim(NULL, 0);
    launch(def);
  }
}

/* Looks up an entry point that the source lacks. The profile gives it a row too. */
static void look_up_absent(const char *name) {
  hk_def *absent;
  require(!hk_def_create(&(hk_source){.struct_size = sizeof(hk_source), .text = source},
                         &(hk_entry){name, &param, 1, NULL}, 1, &absent));
  require(!hk_cached_lookup(absent, target, options));
  hk_def_release(absent);
}

/* Each flag adds a row to the profile. Freeze the cache first, so that none is compiled. */
static void look_up_many_flags(long count) {
  for (long i = 0; i < count; i++) {
    char flag[32];
    snprintf(flag, sizeof flag, "-DROW=%ld", i);
    set_flags(flag);
    require(!hk_cached_lookup(def, target, options));
  }
}

static void wait_in_background(bool is_warmup) {
  hk_warmup *warmup = NULL;
  if (is_warmup)
    require(!hk_warmup_start(&(hk_warmup_item){def, target, options}, 1, HK_WARMUP_LOAD, &warmup) &&
            !hk_warmup_wait(warmup, -1, NULL));
  hk_warmup_destroy(warmup);
  for (hk_kernel *kernel = NULL; !kernel; usleep(1000))
    require(!hk_lookup_nowait(def, target, options, &kernel));
}

/* Steps of one launch and a read of its result. */
static void launch_and_read(long count) {
  void *memory;
  int result;
  require(!hk_memory_alloc(target, sizeof result, &memory));
  for (; count > 0; count--) {
    launch(def);
    require(!hk_memory_read(target, &result, memory, sizeof result));
  }
  hk_memory_free(target, memory);
}

/* Launches of the same driver that do not go through hkcache. */
/* With `via_runtime`, the double of CUPTI hears of a call of the runtime before each launch. */
static void launch_per_thread(long count, bool via_runtime) {
  void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
  void (*call_runtime)(void) = cupti ? (void (*)(void))dlsym(cupti, "double_call_runtime") : NULL;
  require(foreign && call_runtime);
  for (; count > 0; count--) {
    if (via_runtime)
      call_runtime();
    foreign->launch_per_thread();
  }
}

static void launch_foreign(long count) {
  require(foreign);
  foreign->open(false);
  foreign->build("plain", 0);
  for (; count > 0; count--)
    foreign->launch();
  foreign->finish();
}

static double_settings *driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  double_state *state = library ? dlsym(library, "double_control") : NULL;
  require(state);
  return &state->settings;
}

static void step(const char *name, char *text) {
  long number = strtol(text, NULL, 10);
#define IS(word) (strcmp(name, word) == 0)
  if (IS("kernel"))
    def = defs[*text - 'a'];
  else if (IS("flags"))
    set_flags(text);
  else if (IS("source"))
    source = text, redefine();
  else if (IS("redefine"))
    for (; number > 0; number--)
      redefine(), launch(def);
  else if (IS("kernel_us"))
    kernel_us = (int)number;
  else if (IS("driver_us"))
    driver()->launch_delay_us = (int)number;
  else if (IS("device_us"))
    driver()->kernel_us = (int)number;
  else if (IS("pause_us"))
    pause_us = (int)number;
  else if (IS("launch"))
    launch_many(&number);
  else if (IS("refused"))
    require(hk_launch(hk_cached_lookup(def, target, options), &(hk_launch_config){.dims = 9},
                      (void *[]){&kernel_us}) != HK_OK);
  else if (IS("site"))
    for (; number > 0; number--)
      require(!site_launch(site_lookup(target, options), &config, 0));
  else if (IS("reads"))
    launch_and_read(number);
  else if (IS("sync"))
    require(!hk_target_sync(target));
  else if (IS("foreign"))
    launch_foreign(number);
  else if (IS("per_thread") || IS("runtime"))
    launch_per_thread(number, IS("runtime"));
  else if (IS("foreign_read"))
    foreign->read(&(int){0}, sizeof(int));
  else if (IS("threads"))
    launch_on_threads(number);
  else if (IS("fork"))
    launch_in_child(number);
  else if (IS("cycles") || IS("batches"))
    launch_cycles(number, IS("batches"));
  else if (IS("random"))
    launch_at_random(number);
  else if (IS("thrash"))
    thrash(number);
  else if (IS("warmup") || IS("nowait"))
    wait_in_background(IS("warmup"));
  else if (IS("absent"))
    look_up_absent(text);
  else if (IS("rows"))
    require(!hk_cache_freeze(NULL, NULL, NULL)), look_up_many_flags(number);
  else if (IS("name"))
    prctl(PR_SET_NAME, text);
  else if (IS("sleep_ms"))
    usleep((useconds_t)number * 1000);
  else if (IS("touch"))
    require(mknod(text, S_IFREG | 0600, 0) == 0);
  else if (IS("raise"))
    signal((int)number, SIG_DFL), raise((int)number);
  else
    require(false);
}

int main(int argc, char **argv) {
  require(argc > 1 && !hk_target_open(NULL, argv[1], &target));
  source = host_source;
#if HK_WITH_CUDA
  if (strcmp(argv[1], "cuda") == 0)
    source = cuda_source, foreign = &foreign_cuda;
#endif
#if HK_WITH_OPENCL
  if (strcmp(argv[1], "opencl") == 0)
    source = opencl_source, foreign = &foreign_opencl;
#endif
  define();
  for (int i = 2; i < argc; i++) {
    char *text = argv[i], *name = strsep(&text, "=");
    step(name, text ? text : name);
  }
  return 0;
}
