/* A blob is the result of a compiler that hkcache does not run itself, such as Triton's. Blobs are
 * kept in a cache's directory, bundles and server like any other entries, but not in memory. */
#ifndef HKCACHE_BLOB_H
#define HKCACHE_BLOB_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a blob, and gives its bytes. They must stay valid until hk_blob_get returns. A failure is
 * not stored, and frees the processes that wait. */
typedef hk_status hk_make_blob_fn(void *user, const void **out_bytes, size_t *out_size);

/* Asks for one blob. The three strings together identify it, so they must cover all that its bytes
 * depend on. */
typedef struct hk_blob_request {
  size_t struct_size; /* sizeof(hk_blob_request) */
  const char *tool;   /* what `hkcache list` shows as the backend */
  const char *name;   /* what it shows as the kernel */
  const char *key;
  /* NULL only to look. Otherwise it is called if no store has the blob, in one process at a time
   * while the others wait. That counts as a compile, so a frozen cache refuses it. */
  hk_make_blob_fn *make;
  void *user;
  uint64_t replaces; /* if not 0, `make` is called whatever is stored */
} hk_blob_request;

/* Gives a copy of the blob, which you pass to hk_blob_free. Without `make`, a missing blob is
 * HK_OK with NULL in `out_bytes`. A NULL `cache` is the default one. */
HK_API hk_status hk_blob_get(hk_cache *cache, const hk_blob_request *request, void **out_bytes,
                             size_t *out_size);
/* Does nothing for NULL. */
HK_API void hk_blob_free(void *bytes);

#ifdef __cplusplus
}
#endif

#endif
