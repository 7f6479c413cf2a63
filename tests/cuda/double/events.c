/* Events. The device's clock moves on only with each launch, and an event is complete at once. */
#include "cuda/double/double.h"

#undef cuEventElapsedTime

static CUresult create(object **out) {
  object *context;
  CUresult result = double_current(&context);
  if (result)
    return result;
  *out = double_create(EVENT, context);
  double_control.events += *out != NULL;
  return *out ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
  (void)Flags;
  LOCKED(create((object **)phEvent));
}

static CUresult record(object *event, CUstream handle) {
  object *stream, *context;
  if (!double_is(event, EVENT))
    return double_misuse(CUDA_ERROR_INVALID_HANDLE, "recorded a dead event");
  CUresult result = double_find_stream(handle, &stream, &context);
  if (result || context != event->context)
    return result ? result : CUDA_ERROR_INVALID_HANDLE;
  if (stream && stream->as_stream.capture)
    return double_misuse(CUDA_SUCCESS, "put a timer into the caller's graph");
  event->as_event.launches = double_control.launches;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  LOCKED(record((object *)hEvent, hStream));
}

static CUresult measure(float *out, const object *start, const object *end) {
  if (!double_is(start, EVENT) || !double_is(end, EVENT))
    return double_misuse(CUDA_ERROR_INVALID_HANDLE, "asked about a dead event");
  long launches = end->as_event.launches - start->as_event.launches;
  *out = (float)(launches * double_control.settings.kernel_us) / 1000;
  return double_disturb_captures();
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd);
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
  LOCKED(measure(pMilliseconds, (object *)hStart, (object *)hEnd));
}

static CUresult destroy(void *event) {
  double_control.events--;
  return double_destroy_handle(event, EVENT);
}

CUresult cuEventDestroy(CUevent hEvent) {
  LOCKED(destroy(hEvent));
}
