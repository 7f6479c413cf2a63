/* Opening and closing CUDA devices, and the backend's table. */
#include "backends/cuda/device.h"
#include "backends/cuda/hidden_paths.h"
#include "backends/cuda/image.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <hkcache/cuda.h>

#include "backends/common/optional.h"
#include "backends/cuda/descriptions.h"

/* Retaining or releasing a primary context may create or destroy it, which would ruin a capture
 * in another context unless the thread is in relaxed mode. */
static CUresult retain_primary(hk_cuda_device *device, CUcontext *out) {
  const hk_cuda_driver *driver = device->driver;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  CUresult result = driver->exchange_capture_mode(&mode);
  if (result)
    return result;
  result = driver->primary_retain(out, device->handle);
  device->retains_primary = !result;
  CUresult restored = HK_CUDA_RETRY(driver->exchange_capture_mode(&mode));
  return result ? result : restored;
}

/* A reset keeps the count of references, so ours is given back even if the context has died. */
static CUresult release_primary(hk_cuda_device *device) {
  const hk_cuda_driver *driver = device->driver;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  CUresult relaxed = HK_CUDA_RETRY(driver->exchange_capture_mode(&mode));
  CUresult result = HK_CUDA_RETRY(driver->primary_release(device->handle));
  device->retains_primary = false;
  CUresult restored = relaxed ? relaxed : HK_CUDA_RETRY(driver->exchange_capture_mode(&mode));
  return result ? result : restored;
}

static hk_status use_primary(hk_cuda_device *device, int index) {
  const hk_cuda_driver *driver = device->driver;
  int count = 0;
  CUresult result = driver->device_count(&count);
  if (result)
    return hk_cuda_fail(driver, result, "count the devices");
  if (index >= count)
    return hk_fail(HK_ERROR_UNAVAILABLE,
                   "there is no CUDA device %d: the driver finds %d, numbered from 0; choose "
                   "another, or check CUDA_VISIBLE_DEVICES",
                   index, count);
  result = driver->device_get(&device->handle, index);
  if (!result)
    result = retain_primary(device, &device->context);
  if (result == CUDA_ERROR_DEVICE_UNAVAILABLE)
    return hk_cuda_reported(
        result,
        hk_fail(HK_ERROR_UNAVAILABLE,
                "CUDA device %d is reserved for another process; choose another, or check its "
                "compute mode with nvidia-smi",
                index));
  return result ? hk_cuda_fail(driver, result, "open the primary context") : HK_OK;
}

/* An adopted primary context is the same target as "cuda:N", whose openers count on it staying
 * alive. So it is retained too. An inactive one is left alone: retaining would create it. */
static CUresult retain_if_primary(hk_cuda_device *device) {
  unsigned flags;
  int active = 0;
  CUresult result = device->driver->primary_state(device->handle, &flags, &active);
  if (result || !active)
    return result;
  CUcontext primary = NULL;
  result = retain_primary(device, &primary);
  return result || primary == device->context ? result : release_primary(device);
}

static hk_status adopt(hk_cuda_device *device, CUcontext context) {
  const hk_cuda_driver *driver = device->driver;
  unsigned long long id;
  CUresult result = driver->context_id(context, &id);
  if (result && result != CUDA_ERROR_OUT_OF_MEMORY)
    return hk_cuda_reported(
        result,
        hk_fail(HK_ERROR_INVALID, "the CUcontext is invalid or destroyed; pass a live one"));
  device->context = context;
  if (!result)
    result = driver->context_push(context);
  if (!result) {
    result = driver->context_device(&device->handle);
    CUresult left = HK_CUDA_RETRY(driver->context_pop(&context));
    result = result ? result : left;
  }
  if (!result)
    result = retain_if_primary(device);
  return result ? hk_cuda_fail(driver, result, "adopt the context") : HK_OK;
}

static hk_status describe(hk_cuda_device *device) {
  const hk_cuda_driver *driver = device->driver;
  int major = 0, minor = 0;
  const struct {
    CUdevice_attribute attribute;
    int *value;
  } wanted[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &device->max_threads},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, &device->max_block[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, &device->max_block[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, &device->max_block[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &device->max_grid[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &device->max_grid[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &device->max_grid[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &device->max_shared},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &device->processors},
  };
  char name[256] = "";
  unsigned long long id = 0;
  CUresult result = driver->context_id(device->context, &id);
  if (!result)
    result = driver->device_name(name, sizeof name - 1, device->handle);
  for (size_t i = 0; i < HK_LENGTH(wanted) && !result; i++)
    result = driver->device_attribute(wanted[i].value, wanted[i].attribute, device->handle);
  if (result)
    return hk_cuda_fail(driver, result, "query the device");

  device->capability = 10 * major + minor;
  device->base.context_id = id;
  device->get_context_id = driver->context_id;
  device->id_argument = device->context;
  device->base.native.context = device->context;
  device->base.native.device = (void *)(intptr_t)device->handle;
  device->base.device_id = (uint64_t)device->handle;
  device->base.form = device->wants_ptx ? "ptx" : "cubin";
  device->base.name =
      hk_format("cuda:%d%s (%s)", device->handle, device->wants_ptx ? ",form=ptx" : "", name);
  device->base.architecture = hk_format("sm_%d", device->capability);
  return device->base.name && device->base.architecture ? HK_OK : hk_fail_memory();
}

/* The architectures up to sm_121 are listed here. NVRTC judges later ones, but a cubin has only one
 * byte for the number. */
static bool may_exist(int capability) {
  static const int known[] = {50, 52, 53, 60, 61,  62,  70,  72,  75,  80, 86,
                              87, 88, 89, 90, 100, 101, 103, 110, 120, 121};
  for (size_t i = 0; i < HK_LENGTH(known); i++)
    if (known[i] == capability)
      return true;
  return capability > HK_CUDA_NEWEST_KNOWN && capability <= UINT8_MAX;
}

/* Opens a target with arch=, which needs no driver or GPU. */
static hk_status open_compile_only(hk_cuda_device *device, const hk_device_spec *spec) {
  const char *name = spec->architecture;
  size_t digits = strncmp(name, "sm_", 3) == 0 ? strspn(name + 3, "0123456789") : 0;
  const char *variant = digits ? name + 3 + digits : name;
  if (digits < 2 || digits > 3 || name[3] == '0' || !may_exist((int)strtol(name + 3, NULL, 10)) ||
      (*variant && (!strchr("af", *variant) || variant[1])))
    return hk_fail(HK_ERROR_INVALID,
                   "'%.40s' is not a CUDA architecture; write one like arch=sm_90 or arch=sm_90a, "
                   "and add form=ptx for PTX",
                   name);
  if (spec->index >= 0 || spec->context)
    return hk_fail(HK_ERROR_INVALID,
                   "a target with arch=%s has no device; remove the device's number", name);
  device->capability = (int)strtol(name + 3, NULL, 10);
  device->variant = *variant;
  device->driver_version = INT_MAX;
  /* No context has this id. */
  device->base.context_id = UINT64_MAX;
  device->base.device_id = (uint64_t)device->capability << 8 | (unsigned char)*variant;
  device->base.form = device->wants_ptx ? "ptx" : "cubin";
  device->base.name = hk_format("cuda,arch=%s%s", name, device->wants_ptx ? ",form=ptx" : "");
  device->base.architecture = strdup(name);
  return device->base.name && device->base.architecture ? HK_OK : hk_fail_memory();
}

static hk_status open_with_driver(hk_cuda_device *device, const hk_device_spec *spec) {
  hk_status status = hk_cuda_driver_open(&device->driver_version, &device->driver);
  if (!status)
    status = spec->context ? adopt(device, spec->context)
                           : use_primary(device, spec->index < 0 ? 0 : spec->index);
  if (!status)
    status = describe(device);
  return status || device->retains_primary ? status : hk_cuda_sentinel_acquire(device);
}

static void close_device(hk_device *base) {
  hk_cuda_device *device = hk_cuda_device_of(base);
  hk_cuda_sentinel_release(device);
  if (device->retains_primary)
    (void)release_primary(device); /* fails once the driver has shut down, and then holds nothing */
  free(base->name);
  free(base->architecture);
  free(device);
}

static hk_status open_device(const hk_device_spec *spec, hk_device **out) {
  *out = NULL;
  bool wants_ptx = spec->form && strcmp(spec->form, "ptx") == 0;
  if (spec->form && !wants_ptx && strcmp(spec->form, "cubin") != 0)
    return hk_fail(HK_ERROR_INVALID, "CUDA has no form '%s'; use form=cubin or form=ptx",
                   spec->form);
  hk_cuda_device *device = calloc(1, sizeof *device);
  if (!device)
    return hk_fail_memory();
  device->wants_ptx = wants_ptx;
  device->wants_overlap = spec->settings->overlap;
  device->uses_servers = spec->settings->threads != 1;
  device->server_timeout = spec->settings->compile_timeout;

  hk_status status =
      spec->architecture ? open_compile_only(device, spec) : open_with_driver(device, spec);
  /* "auto" would answer a failure by silently taking another backend. */
  if (!status)
    status = hk_cuda_choices_find(spec->settings->nvrtc, spec->gpu_only, device->choices);
  if (status)
    close_device(&device->base);
  else
    *out = &device->base;
  return status;
}

static bool is_alive(hk_device *base) {
  return hk_cuda_context_status(hk_cuda_device_of(base)) != CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

_Static_assert(sizeof(CUlaunchAttribute) == HK_CUDA_ATTRIBUTE_BYTES, "cuda.h has changed");

const hk_backend hk_backend_cuda = {
    .name = "cuda",
    .revision = 1,
    .path_hiding_flags = hk_cuda_path_hiding_flags,
    .integer_addresses = true,
    .possible_kinds = hk_cuda_possible_kinds,
    .takes_expressions = true,
    .links = true,
    .launch_flags = HK_LAUNCH_COOPERATIVE | HK_LAUNCH_PROGRAMMATIC,
    .code_formats = hk_cuda_formats,
    .launch_extensions = hk_cuda_extensions,
    .graphs = &hk_cuda_graphs,
    .timer = &hk_cuda_timer,
    .state = &hk_cuda_state,
    .open = open_device,
    .close = close_device,
    .is_alive = is_alive,
    .list_inputs = hk_cuda_list_inputs,
    .compile = hk_cuda_compile,
    .load = hk_cuda_load,
    .can_load = hk_cuda_can_load,
    .unload = hk_cuda_unload,
    .launch_extended = hk_cuda_launch_extended,
    .describe = hk_cuda_describe,
    .suggest_block = hk_cuda_suggest_block,
    .native = hk_cuda_native,
    .global = hk_cuda_global,
    .alloc = hk_cuda_alloc,
    .free = hk_cuda_free,
    .write = hk_cuda_write,
    .read = hk_cuda_read,
    .sync = hk_cuda_sync,
};
