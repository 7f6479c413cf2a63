/* Blobs go through the tiers as the builds of a backend whose compiler is the caller's function. */
#include <hkcache/blob.h>

#include <stdlib.h>

#include "base/error.h"
#include "cache/cache.h"
#include "source/snapshot.h"
#include "sync/stack.h"

typedef struct blob_job {
  hk_device device;
  hk_cache_state *cache;
  const hk_blob_request *request;
  hk_status made;
  const void *bytes;
  size_t size;
  hk_build build;
} blob_job;

static hk_status list_inputs(hk_device *device, const hk_request *request,
                             hk_toolchain_cache *toolchains, hk_inputs *out) {
  (void)request, (void)toolchains;
  hk_strings_add(&out->toolchain, "whatever the key covers");
  hk_strings_add(&out->recipe, HK_CONTAINER(device, blob_job, device)->request->tool);
  return hk_inputs_status(out);
}

static void call_maker(void *argument) {
  blob_job *job = argument;
  job->made = job->request->make(job->request->user, &job->bytes, &job->size);
}

static hk_status make(hk_device *device, const hk_request *request, hk_build *out) {
  blob_job *job = HK_CONTAINER(device, blob_job, device);
  if (!hk_callback_run(call_maker, job))
    return hk_callback_fail("the function that makes the blob");
  if (job->made)
    return hk_fail(HK_ERROR_COMPILE, "'%s' was not made; its function returned %s", request->name,
                   hk_status_name(job->made));
  if (!job->bytes || !job->size)
    return hk_fail(HK_ERROR_INVALID, "the function that makes '%s' gave no bytes", request->name);
  hk_text_append(&out->code, job->bytes, job->size);
  out->accesses.is_complete = true;
  return out->code.failed ? hk_fail_memory() : HK_OK;
}

/* A freeze with a callback allows the compile, but has no target to report it with. */
static hk_status may_make(void *user) {
  const blob_job *job = user;
  hk_lock();
  bool refuses = job->cache->freeze.is_on && !job->cache->freeze.callback;
  hk_unlock();
  return refuses
             ? hk_fail(HK_ERROR_FROZEN, "'%s' would have to be compiled, but the cache is frozen",
                       job->request->name)
             : HK_OK;
}

static hk_status obtain(void *argument) {
  blob_job *job = argument;
  const hk_blob_request *request = job->request;
  const hk_backend backend = {.name = request->tool,
                              .takes_expressions = true,
                              .list_inputs = list_inputs,
                              .compile = make};
  /* The source is a digest, so that no key is ever read as C. */
  const hk_digest digest = hk_digest_bytes(request->key, strlen(request->key));
  const hk_digest_text text = hk_digest_hex(&digest);
  hk_snapshot snapshot;
  hk_status status =
      hk_snapshot_init(&(hk_source){.struct_size = sizeof(hk_source), .text = text.hex},
                       &(hk_entry){.name = request->name}, 1, &snapshot);
  if (status)
    return status;
  const hk_job wanted = {.backend = &backend,
                         .device = &job->device,
                         .snapshot = &snapshot,
                         .only_reads = !request->make,
                         .is_attended = true,
                         .may_compile = may_make,
                         .user = job};
  status = hk_artifacts_obtain_own(&job->cache->artifacts, &wanted,
                                   request->make && request->replaces, &job->build);
  hk_snapshot_free(&snapshot);
  return status;
}

static hk_status check_request(const hk_blob_request *request) {
  enum { LONGEST_NAME = 1024 };
  if (!request || request->struct_size != sizeof *request)
    return hk_fail(HK_ERROR_INVALID, "hk_blob_get: pass a request whose struct_size is its size");
  if (!request->tool || !hk_is_identifier(request->tool) ||
      hk_word_matches(request->tool, "host cuda opencl"))
    return hk_fail(HK_ERROR_INVALID,
                   "hk_blob_get: the tool must be a C identifier, and no backend's name");
  if (!request->key || !request->name || !*request->name)
    return hk_fail(HK_ERROR_INVALID, "hk_blob_get: the request needs a key and a name");
  return strnlen(request->name, LONGEST_NAME + 1) > LONGEST_NAME
             ? hk_fail(HK_ERROR_LIMIT, "hk_blob_get: the name is over %d bytes", LONGEST_NAME)
             : HK_OK;
}

hk_status hk_blob_get(hk_cache *cache, const hk_blob_request *request, void **out_bytes,
                      size_t *out_size) {
  if (!out_bytes || !out_size)
    return hk_fail(HK_ERROR_INVALID, "hk_blob_get: `out_bytes` or `out_size` is NULL");
  *out_bytes = NULL;
  *out_size = 0;
  hk_status status = check_request(request);
  if (!status)
    status = hk_cache_or_default(cache, &cache);
  if (status)
    return status;
  blob_job job = {.device = {.form = "blob", .architecture = (char *)"any"},
                  .cache = &cache->state,
                  .request = request};
  status = hk_stack_run(HK_STACK_DRIVER | (request->make ? HK_STACK_CALLS_BACK : 0), obtain, &job);
  if (!status) {
    *out_bytes = job.build.code.data;
    *out_size = job.build.code.size;
    job.build.code = (hk_text){0};
  }
  hk_build_free(&job.build);
  return status;
}

void hk_blob_free(void *bytes) {
  free(bytes);
}
