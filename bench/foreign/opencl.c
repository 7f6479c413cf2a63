#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "foreign.h"

/* clang-format off */
#define FUNCTIONS(EACH) \
  EACH(clGetPlatformIDs) EACH(clGetDeviceIDs) EACH(clCreateContext) EACH(clCreateCommandQueue) \
  EACH(clCreateBuffer) EACH(clReleaseMemObject) EACH(clCreateProgramWithSource) \
  EACH(clBuildProgram) EACH(clCreateKernel) EACH(clSetKernelArg) EACH(clReleaseKernel) \
  EACH(clReleaseProgram) EACH(clEnqueueNDRangeKernel) EACH(clFinish) EACH(clEnqueueReadBuffer) \
  EACH(clEnqueueWriteBuffer)
/* clang-format on */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define DECLARE(name) __typeof__(name) *name;
#define RESOLVE(name) cl.name = (__typeof__(cl.name))dlsym(library, #name);

static struct { FUNCTIONS(DECLARE) } cl;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem memory;

static void check(bool holds, const char *what) {
  if (holds)
    return;
  fprintf(stderr, "foreign: cannot %s\n", what);
  exit(1);
}

static void open_device(bool wants_gpu) {
  void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (!library)
    exit(FOREIGN_UNAVAILABLE);
  FUNCTIONS(RESOLVE)
  cl_platform_id platforms[8];
  cl_uint count = 0;
  cl_device_id device = NULL;
  cl.clGetPlatformIDs(8, platforms, &count);
  for (cl_uint i = 0; i < count && i < 8 && !device; i++)
    cl.clGetDeviceIDs(platforms[i], wants_gpu ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU, 1, &device,
                      NULL);
  if (!device)
    exit(FOREIGN_UNAVAILABLE);
  context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = cl.clCreateCommandQueue(context, device, 0, NULL);
  memory = cl.clCreateBuffer(context, CL_MEM_READ_WRITE, FOREIGN_BYTES, NULL, NULL);
  check(queue && memory, "open the device");
}

static void build(const char *name, long spins) {
  char text[1024];
  snprintf(text, sizeof text,
           "kernel void %s(volatile global uint *p, long n) { while (n--) *p = *p * 3 + 1; }",
           name);
  if (kernel)
    cl.clReleaseKernel(kernel);
  cl_program program = cl.clCreateProgramWithSource(context, 1, (const char *[]){text}, NULL, NULL);
  check(!cl.clBuildProgram(program, 0, NULL, "", NULL, NULL) &&
            (kernel = cl.clCreateKernel(program, name, NULL)) &&
            !cl.clSetKernelArg(kernel, 0, sizeof(cl_mem), &memory) &&
            !cl.clSetKernelArg(kernel, 1, sizeof(cl_long), &(cl_long){spins}),
        "build the kernel");
  cl.clReleaseProgram(program);
}

static void launch(void) {
  const size_t one = 1;
  check(!cl.clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL), "launch");
}

static void finish(void) {
  check(!cl.clFinish(queue), "finish");
}

static void read_memory(void *to, size_t bytes) {
  check(!cl.clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, bytes, to, 0, NULL, NULL), "read");
}

static void write_memory(const void *from, size_t bytes) {
  check(!cl.clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, bytes, from, 0, NULL, NULL), "write");
}

static void allocate_and_free(size_t bytes) {
  check(!cl.clReleaseMemObject(cl.clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL)),
        "allocate");
}

const foreign_driver foreign_opencl = {
    open_device, build, launch, finish, read_memory, write_memory, allocate_and_free, NULL, NULL};
