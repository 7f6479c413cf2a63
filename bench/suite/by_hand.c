#include "by_hand.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if HK_WITH_CUDA
#include <cuda.h>
#endif
#if HK_WITH_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <hkcache/opencl.h>
#endif

#define DECLARE(name) __typeof__(name) *(name);

char *suite_read_file(const char *path, size_t *out_size) {
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  struct stat info;
  char *bytes = fd >= 0 && fstat(fd, &info) == 0 ? malloc((size_t)info.st_size + 1) : NULL;
  if (bytes && read(fd, bytes, (size_t)info.st_size) == info.st_size) {
    *out_size = (size_t)info.st_size;
    bytes[*out_size] = '\0';
  } else {
    free(bytes);
    bytes = NULL;
    gb_fail("cannot read '%s'", path);
  }
  if (fd >= 0)
    close(fd);
  return bytes;
}

/* ---- The host ---- */

static void *shared_objects[SUITE_SLOTS];

static bool open_host(const suite_device *device, hk_cache *cache, hk_target **out) {
  (void)device;
  return suite_ok(hk_target_open(cache, "host", out));
}

static bool map_host(const char *path, size_t slot) {
  void *shared_object = shared_objects[slot] = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return (shared_object && dlsym(shared_object, "axpy")) || gb_fail("%s", dlerror());
}

static bool load_host(const char *path, size_t slot) {
  size_t size = 0;
  char *code = suite_read_file(path, &size), name[64], *end = name;
  shared_objects[slot] = NULL;
  if (!code)
    return false;
  int fd = memfd_create("axpy", MFD_CLOEXEC);
  /* Descriptor numbers recur, and dlopen would return what it has loaded under the same name. */
  for (size_t bits = slot; bits; bits >>= 1)
    end = stpcpy(end, bits & 1 ? "/." : "/");
  snprintf(end, sizeof name - (size_t)(end - name), "/proc/self/fd/%d", fd);
  bool loaded = fd >= 0 && write(fd, code, size) == (ssize_t)size
                    ? map_host(name, slot)
                    : gb_fail("cannot make a file in memory");
  if (fd >= 0)
    close(fd);
  free(code);
  return loaded;
}

static void unload_host(size_t slot) {
  if (shared_objects[slot])
    dlclose(shared_objects[slot]);
}

/* ---- CUDA, whose device has made the primary context current ---- */

#if HK_WITH_CUDA
#define CUDA_CALLS(X) X(cuModuleLoadData) X(cuModuleGetFunction) X(cuModuleUnload)
#define RESOLVE_CUDA(name) &&suite_resolve(library, #name, &cuda.name)

static struct { CUDA_CALLS(DECLARE) } cuda;
static CUmodule modules[SUITE_SLOTS];

static bool open_cuda(const suite_device *device, hk_cache *cache, hk_target **out) {
  (void)device;
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  return (library || gb_fail("%s", dlerror())) CUDA_CALLS(RESOLVE_CUDA) &&
         suite_ok(hk_target_open(cache, "cuda", out));
}

static bool load_cuda(const char *path, size_t slot) {
  size_t size;
  char *cubin = suite_read_file(path, &size);
  CUfunction function;
  modules[slot] = NULL;
  bool loaded = cubin && !cuda.cuModuleLoadData(&modules[slot], cubin) &&
                !cuda.cuModuleGetFunction(&function, modules[slot], "axpy");
  free(cubin);
  return loaded || gb_fail("the driver does not load '%s'", path);
}

static void unload_cuda(size_t slot) {
  if (modules[slot])
    cuda.cuModuleUnload(modules[slot]);
}

#define CUDA_LOADER open_cuda, load_cuda, unload_cuda
#else
#define CUDA_LOADER NULL, NULL, NULL
#endif

/* ---- OpenCL, whose file is the options, a NUL and the binary ---- */

#if HK_WITH_OPENCL
#define OPENCL_CALLS(X)                                                                            \
  X(clGetCommandQueueInfo)                                                                         \
  X(clCreateProgramWithBinary)                                                                     \
  X(clBuildProgram) X(clCreateKernel) X(clReleaseKernel) X(clReleaseProgram)
#define RESOLVE_OPENCL(name) &&suite_resolve(library, #name, &cl.name)

static struct { OPENCL_CALLS(DECLARE) } cl;
static cl_context context;
static cl_device_id id;
static cl_program programs[SUITE_SLOTS];
static cl_kernel kernels[SUITE_SLOTS];

static bool open_opencl(const suite_device *device, hk_cache *cache, hk_target **out) {
  void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (!((library || gb_fail("%s", dlerror())) OPENCL_CALLS(RESOLVE_OPENCL)))
    return false;
  cl_command_queue queue = device->stream;
  if (cl.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL) ||
      cl.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL))
    return gb_fail("clGetCommandQueueInfo failed");
  return suite_ok(hk_target_adopt_opencl(cache, context, id, out));
}

static bool load_opencl(const char *path, size_t slot) {
  programs[slot] = NULL;
  kernels[slot] = NULL;
  size_t size;
  char *options = suite_read_file(path, &size);
  if (!options)
    return false;
  const unsigned char *binary = (unsigned char *)options + strlen(options) + 1;
  size -= strlen(options) + 1;
  cl_program program = programs[slot] =
      cl.clCreateProgramWithBinary(context, 1, &id, &size, &binary, NULL, NULL);
  if (program && !cl.clBuildProgram(program, 1, &id, options, NULL, NULL))
    kernels[slot] = cl.clCreateKernel(program, "axpy", NULL);
  free(options);
  return kernels[slot] || gb_fail("the driver does not load '%s'", path);
}

static void unload_opencl(size_t slot) {
  if (kernels[slot])
    cl.clReleaseKernel(kernels[slot]);
  if (programs[slot])
    cl.clReleaseProgram(programs[slot]);
}

#define OPENCL_LOADER open_opencl, load_opencl, unload_opencl
#else
#define OPENCL_LOADER NULL, NULL, NULL
#endif

const suite_loader suite_loaders[] = {{&suite_host, open_host, load_host, unload_host, map_host},
                                      {&suite_opencl_cpu, OPENCL_LOADER, NULL},
                                      {&suite_opencl_gpu, OPENCL_LOADER, NULL},
                                      {&suite_cuda, CUDA_LOADER, NULL}};
