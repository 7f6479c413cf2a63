/* Watches a cache from inside the program, through an event for each miss and the counters as text.
 * The command `hkcache profile` and the settings `trace`, `miss_log` and `metrics` do this without
 * any code.
 *
 * Later releases may add values to the enums of this header. */
#ifndef HKCACHE_OBSERVE_H
#define HKCACHE_OBSERVE_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What caused an event. */
typedef enum hk_event_kind {
  HK_EVENT_MISS = 1,    /* a lookup found no handle */
  HK_EVENT_RELOAD = 2,  /* a handle was used after its module had been evicted */
  HK_EVENT_PREPARE = 3, /* hk_def_compile or a warm-up fetched or compiled code */
  HK_EVENT_REFRESH = 4  /* hk_cache_refresh fetched or compiled code */
} hk_event_kind;

/* Where the code came from. */
typedef enum hk_tier {
  HK_TIER_NONE = 0,   /* nowhere: the request failed without a compile */
  HK_TIER_LOADED = 1, /* the module was loaded already, or by another thread meanwhile */
  HK_TIER_MEMORY = 2,
  HK_TIER_DISK = 3,
  HK_TIER_BUNDLE = 4,
  HK_TIER_REMOTE = 5,
  HK_TIER_COMPILER = 6
} hk_tier;

/* Why the cache missed: how the request differs from the most similar one that is known, in memory
 * or in a store. */
typedef enum hk_reason {
  HK_REASON_FIRST_USE = 0,
  HK_REASON_FLAG = 1,
  HK_REASON_HEADER = 2,
  HK_REASON_SOURCE = 3,
  HK_REASON_ARCHITECTURE = 4,
  HK_REASON_TOOLCHAIN = 5,
  HK_REASON_OTHER_INPUT = 6, /* such as the compiler's environment */
  HK_REASON_NEW_CONTEXT = 7,
  HK_REASON_NEW_DEFINITION = 8, /* the same source was given to hk_def_create again */
  HK_REASON_EVICTED = 9,
  HK_REASON_DAMAGED = 10,
  HK_REASON_UNTRACKED = 11,
  HK_REASON_FAILED_BEFORE = 12
} hk_reason;

/* Returns the name of a kind of event, such as "miss", or "" for an unknown value. */
HK_API const char *hk_event_kind_name(hk_event_kind kind);
/* Returns the name of a tier, such as "disk", or "" for an unknown value. */
HK_API const char *hk_tier_name(hk_tier tier);
/* Returns the name of a reason, such as "new_context", or "" for an unknown value. */
HK_API const char *hk_reason_name(hk_reason reason);

/* Describes one event. The struct and its strings are valid only during the listener's call. */
typedef struct hk_event {
  size_t struct_size;
  hk_event_kind kind;
  hk_status status;
  hk_tier tier;
  hk_reason reason;
  const char *detail; /* the reason in words, such as "flag changed from -DN=1 to -DN=2" */
  const char *kernel; /* the kernel's name */
  hk_target *target;
  const char *const *flags;
  size_t flag_count;
  uint64_t total_ns, compile_ns, load_ns;
} hk_event;

/* A listener is your function that receives events. It runs on the thread that missed, so it may
 * run on several threads at once. The library holds no lock meanwhile.
 *
 * A listener may look up and launch kernels, and is not told of the misses that it causes. If it
 * calls hk_cache_refresh during an event of a refresh, that call fails with HK_ERROR_INVALID. */
typedef void hk_event_fn(void *user, const hk_event *event);

/* Sets the cache's listener, or removes it if `listener` is NULL. Calls of the old listener that
 * have begun may still be running when this returns. A listener does not slow hits or launches. */
HK_API hk_status hk_cache_listen(hk_cache *cache, hk_event_fn *listener, void *user);

/* Tells a profile that the calling thread has spent the last `ns` nanoseconds waiting for another
 * thread to compile or load a kernel. The profile then counts that time as compiling, and not as
 * your program's own work. hk_warmup_wait does this itself. Without a profile, nothing happens. */
HK_API void hk_cache_count_wait(hk_cache *cache, uint64_t ns);

/* Writes the cache's counters in Prometheus's text format. Fills `buffer` and returns the full
 * length, as snprintf does. */
HK_API size_t hk_cache_metrics(hk_cache *cache, char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
