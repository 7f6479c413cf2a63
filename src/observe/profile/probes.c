#include "observe/profile/probes.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/strings.h"
#include "observe/miss_info.h"
#include "observe/profile/tally.h"
#include "sync/lock.h"

static bool counts_call(bool *out_has_queued) {
  *out_has_queued |= hk_tally_take_queued();
  return hk_tally.is_in_driver || hk_tally.is_batched || hk_miss_is_watched();
}

/* A probe does nothing until its driver starts it, and is never unloaded. */
static void introduce(const char *path) {
  if (!hk_is_probe(path))
    return;
  void *probe = hk_loader_open(path, RTLD_NOW | RTLD_LOCAL);
  hk_probe_defer_fn *defer = probe ? (hk_probe_defer_fn *)dlsym(probe, HK_PROBE_DEFER) : NULL;
  if (defer)
    defer(counts_call);
}

void hk_probes_introduce(void) {
  HK_ASSERT_UNLOCKED();
  introduce(secure_getenv(HK_INJECTION_VARIABLE));
  for (const char *list = secure_getenv(HK_LAYERS_VARIABLE); list && *list;) {
    char path[PATH_MAX];
    size_t length = strcspn(list, ":");
    snprintf(path, sizeof path, "%.*s", (int)length, list);
    introduce(path);
    list += length + (list[length] == ':');
  }
}
