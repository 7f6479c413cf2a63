#include "cuda/shared.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

struct driver_calls driver;
double_state *the_double;

static void open_driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  require(library);
#define RESOLVE(name) driver.name = (__typeof__(driver.name))dlsym(library, #name);
#define REQUIRE(name) require(driver.name);
  DRIVER_CALLS(RESOLVE)
  DRIVER_CALLS(REQUIRE)
  RESOLVE(cuCtxCreate_v2)
  the_double = dlsym(library, "double_control");
  require(!the_double == !test_driver_is_double());
  dlclose(library);
}

int cuda_setup(void **state) {
  setenv("HK_TEST_TARGET", "cuda", 0);
  if (the_double)
    the_double->settings = (double_settings){0};
  fixture_setup(state);
  const fixture *f = *state;
  if (f->target)
    open_driver();
  return 0;
}

int cuda_teardown(void **state) {
  if (driver.cuCtxSetCurrent)
    CU(cuCtxSetCurrent(NULL));
  fixture_teardown(state);
  if (!the_double)
    return 0;
  long misuses = the_double->misuses;
  the_double->misuses = 0;
  if (misuses)
    fail_msg("the driver was misused: %s", the_double->last_misuse);
  assert_int_equal(the_double->modules, 0);
  assert_int_equal(the_double->graphs, 0);
  assert_int_equal(the_double->lazy_loads, 0);
  for (int i = 0; i < DOUBLE_DEVICES; i++)
    assert_int_equal(the_double->retains[i], 0);
  return 0;
}

fixture *require_double(void **state) {
  if (!the_double)
    skip();
  return fixture_require(state);
}

const char answer_source[] = "#ifndef ANSWER\n#define ANSWER 42\n#endif\n"
                             "#define JOIN(a, b) a##b\n"
                             "#define MARK(answer) JOIN(" DOUBLE_STORES ", answer)\n"
                             "extern \"C\" __global__ void MARK(ANSWER)() {}\n"
                             "__device__ volatile int kept = ANSWER;\n"
                             "extern \"C\" __global__ void answer(int *out) {\n"
                             "#ifdef DELAY\n"
                             "  for (long long start = clock64(); clock64() - start < DELAY;) {}\n"
                             "#endif\n"
                             "  *out = kept;\n"
                             "}\n";

hk_def *define_answer(fixture *f) {
  return define(f, answer_source, "answer", HK_PARAM(int *));
}

static const char *source_storing(int answer) {
  return text_of("#define ANSWER %d\n%s", answer, answer_source);
}

hk_def *define_storing(fixture *f, int answer) {
  return define(f, source_storing(answer), "answer", HK_PARAM(int *));
}

const char *write_answer(fixture *f, int answer) {
  return write_file(f->directory, "answer.cu", source_storing(answer));
}

void assert_stores(hk_target *target, hk_kernel *kernel, int32_t expected) {
  long launches = the_double ? the_double->launches : 0;
  int32_t stored = run_for_int(target, kernel);
  /* The double only takes the launch of a kernel that has no DOUBLE_STORES. */
  if (the_double && stored == INT32_MIN)
    assert_int_equal(the_double->launches, launches + 1);
  else
    assert_int_equal(stored, expected);
}

hk_status launch_on(CUstream stream, hk_kernel *kernel, int32_t *out) {
  return hk_launch(kernel, ONE_THREAD(.stream = stream), (void *[]){&out});
}

void begin_capture(CUstream stream) {
  CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec end_capture(CUstream stream, size_t nodes) {
  CUgraph graph;
  CUgraphExec ready;
  size_t count;
  CU(cuStreamEndCapture(stream, &graph));
  CU(cuGraphGetNodes(graph, NULL, &count));
  assert_int_equal(count, nodes);
  CU(cuGraphInstantiateWithFlags(&ready, graph, 0));
  CU(cuGraphDestroy(graph));
  return ready;
}

void replay(CUgraphExec graph, CUstream stream) {
  CU(cuGraphLaunch(graph, stream));
  CU(cuStreamSynchronize(stream));
}

hk_target *open_target(fixture *f, const char *spec) {
  hk_target *target;
  assert_ok(hk_target_open(f->cache, spec, &target));
  return target;
}

hk_target *adopt_target(fixture *f, CUcontext context, hk_cuda_form form) {
  hk_target *target;
  assert_ok(hk_target_adopt_cuda(f->cache, context, form, &target));
  return target;
}

CUcontext create_context(void) {
  CUcontext context;
  CU(cuCtxCreate_v2(&context, 0, 0));
  return context;
}

CUcontext primary_context(void) {
  CUcontext context;
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuDevicePrimaryCtxRelease_v2(0));
  return context;
}

CUcontext current_context(void) {
  CUcontext context;
  CU(cuCtxGetCurrent(&context));
  return context;
}

CUstream create_stream(CUcontext context) {
  CUcontext before = current_context();
  CUstream stream;
  CU(cuCtxSetCurrent(context));
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CU(cuCtxSetCurrent(before));
  return stream;
}

int device_attribute(CUdevice_attribute attribute) {
  int value;
  CU(cuDeviceGetAttribute(&value, attribute, 0));
  return value;
}

int device_capability(void) {
  return 10 * device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

const char *toolkit_path(const char *name) {
  const char *home = getenv("CUDA_HOME") ? getenv("CUDA_HOME") : getenv("CUDA_PATH");
  const char *path = text_of("%s/%s", home ? home : "/usr/local/cuda", name);
  if (access(path, F_OK) != 0)
    skip();
  return path;
}

int32_t *allocate_ints(hk_target *target, size_t count) {
  void *memory, *zeros = calloc(count, sizeof(int32_t));
  require(zeros);
  assert_ok(hk_memory_alloc(target, count * sizeof(int32_t), &memory));
  assert_ok(hk_memory_write(target, memory, zeros, count * sizeof(int32_t)));
  free(zeros);
  return memory;
}

int32_t read_int(hk_target *target, const int32_t *address) {
  int32_t value;
  assert_ok(hk_memory_read(target, &value, address, sizeof value));
  return value;
}

like_devices open_like_devices(fixture *f) {
  like_devices pair = {.targets = {f->target}, .context = the_double ? NULL : create_context()};
  pair.targets[1] =
      pair.context ? adopt_target(f, pair.context, HK_CUDA_FORM_CUBIN) : open_target(f, "cuda:1");
  hk_def *def = define_answer(f);
  for (int i = 0; i < 2; i++)
    pair.kernels[i] = must_lookup(def, pair.targets[i], NULL);
  return pair;
}

void close_like_devices(const like_devices *pair) {
  hk_target_close(pair->targets[1]);
  if (pair->context)
    CU(cuCtxDestroy_v2(pair->context));
}

typedef struct launcher {
  hk_kernel *kernel;
  int32_t *out;
  int launches;
  hk_status status;
  CUcontext left_current;
} launcher;

static void launch_from_thread(int index, void *shared) {
  launcher *own = (launcher *)shared + index;
  for (int i = 0; i < own->launches && !own->status; i++)
    own->status = launch_on(NULL, own->kernel, own->out);
  driver.cuCtxGetCurrent(&own->left_current);
}

void assert_threads_store(const like_devices *pair, int launches) {
  hk_target *const *targets = pair->targets;
  launcher launchers[2];
  for (int i = 0; i < 2; i++)
    launchers[i] = (launcher){pair->kernels[i], allocate_ints(targets[i], 1), .launches = launches};
  run_threads(2, launch_from_thread, launchers);
  for (int i = 0; i < 2; i++) {
    assert_int_equal(launchers[i].status, HK_OK);
    assert_null(launchers[i].left_current);
    assert_int_equal(read_int(targets[i], launchers[i].out), 42);
    hk_memory_free(targets[i], launchers[i].out);
  }
}
