/* A cache's header. It is never freed, so its targets can outlive it and answer HK_ERROR_STALE. */
#ifndef HK_CACHE_CACHE_H
#define HK_CACHE_CACHE_H

#include "target/target.h"

struct hk_cache {
  hk_home home;
  hk_cache *next;   /* among all that were ever made */
  bool has_written; /* its trace and metrics; guarded by the miss mutex */
};

/* `cache` itself, or for NULL the process's default one, made from the environment on first use. */
hk_status hk_cache_or_default(hk_cache *cache, hk_cache **out);

#endif
