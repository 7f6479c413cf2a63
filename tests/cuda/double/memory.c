/* Device memory, which is the host's. */
#include <stdlib.h>
#include <string.h>

#include "cuda/double/double.h"

#define CAPACITY ((size_t)1 << 32)

static CUresult start(object **out_context) {
  CUresult result = double_current(out_context);
  return result ? double_misuse(result, "used memory with no live context current")
                : double_disturb_captures();
}

static CUresult allocate(CUdeviceptr *out, size_t size) {
  object *context;
  CUresult result = start(&context);
  if (result || size == 0)
    return result ? result : CUDA_ERROR_INVALID_VALUE;
  void *bytes = size <= CAPACITY ? calloc(1, size) : NULL;
  object *memory = bytes ? double_create(MEMORY, context) : NULL;
  if (!memory) {
    free(bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  memory->bytes = bytes;
  memory->size = size;
  *out = (uintptr_t)bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
  TRACED(allocate(dptr, bytesize), .bytes = bytesize);
}

object *double_find_memory(CUdeviceptr address, size_t size) {
  for (object *memory = double_objects(MEMORY); memory; memory = memory->next) {
    size_t offset = address - (uintptr_t)memory->bytes;
    if (memory->live && offset < memory->size && size <= memory->size - offset)
      return memory;
  }
  return NULL;
}

static CUresult get_buffer_id(unsigned long long *out, CUdeviceptr address) {
  const object *memory = double_find_memory(address, 1);
  if (memory)
    *out = memory->serial;
  return memory ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr) {
  LOCKED(attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID ? get_buffer_id(data, ptr)
                                                     : CUDA_ERROR_NOT_SUPPORTED);
}

static CUresult release(CUdeviceptr address) {
  object *context, *memory = double_find_memory(address, 1);
  CUresult result = start(&context);
  if (result)
    return result;
  if (!memory || (uintptr_t)memory->bytes != address)
    return double_misuse(CUDA_ERROR_INVALID_VALUE, "freed what was not allocated");
  double_finish_work();
  double_destroy(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  LOCKED(release(dptr));
}

static CUresult copy(void *to, const void *from, size_t size, CUdeviceptr on_device) {
  object *context;
  CUresult result = start(&context);
  if (result || !double_find_memory(on_device, size))
    return result ? result : CUDA_ERROR_INVALID_VALUE;
  double_finish_work();
  memcpy(to, from, size);
  return double_ruin_captures(false);
}

/* It is done at once, and waits for no other stream. */
static CUresult copy_on(CUstream stream, void *to, CUdeviceptr from, size_t size) {
  if (!double_is(stream, STREAM) || !double_find_memory(from, size))
    return CUDA_ERROR_INVALID_VALUE;
  memcpy(to, (void *)(uintptr_t)from, size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  TRACED(copy_on(hStream, dstHost, srcDevice, ByteCount), .bytes = ByteCount);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount) {
  TRACED(copy((void *)(uintptr_t)dstDevice, srcHost, ByteCount, dstDevice), .bytes = ByteCount);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
  TRACED(copy(dstHost, (void *)(uintptr_t)srcDevice, ByteCount, srcDevice), .bytes = ByteCount);
}
