/* One recorded launch. A batch lays its launches end to end, and a graph keeps a copy of them.
 * Every byte of the sizes and arguments is set, so memcmp tells whether a launch has changed. */
#ifndef HK_BATCH_LAUNCHES_H
#define HK_BATCH_LAUNCHES_H

#include <stdbool.h>
#include <string.h>

#include <hkcache/hk.h>

/* The part of a config from `dims` to `shared_bytes`. */
#define HK_BATCH_SIZES_BYTES offsetof(hk_launch_config, flags)

typedef struct hk_batch_launch {
  hk_kernel *kernel;
  uint32_t bytes; /* of the whole launch; a multiple of 8 */
  uint16_t count; /* of arguments, captured ones included */
  /* Some argument does not fit in a word. All values then follow the words, and each word holds its
   * value's offset from the start of the launch. */
  bool is_wide;
  bool has_extras; /* flags and extensions follow; see extensions.c */
  unsigned char sizes[HK_BATCH_SIZES_BYTES];
  uint64_t words[]; /* one for each argument, zero-extended */
} hk_batch_launch;

static inline hk_batch_launch *hk_batch_launch_next(const hk_batch_launch *launch) {
  return (hk_batch_launch *)((uintptr_t)launch + launch->bytes);
}

/* What ends a launch that has flags or extensions. */
typedef struct hk_batch_trailer {
  uint64_t flags;
  size_t extension_bytes; /* of the extensions and arrays before it */
} hk_batch_trailer;

static inline hk_batch_trailer *hk_batch_launch_trailer(const hk_batch_launch *launch) {
  return (hk_batch_trailer *)(void *)hk_batch_launch_next(launch) - 1;
}

/* The bytes from `words` on that hold the arguments. */
static inline size_t hk_batch_launch_value_bytes(const hk_batch_launch *launch) {
  size_t bytes = launch->bytes - sizeof *launch;
  return launch->has_extras
             ? bytes - sizeof(hk_batch_trailer) - hk_batch_launch_trailer(launch)->extension_bytes
             : bytes;
}

/* Gives the sizes. hk_extras_unpack adds the flags and extensions. */
static inline void hk_batch_launch_config(const hk_batch_launch *launch, void *stream,
                                          hk_launch_config *out) {
  *out = (hk_launch_config){.stream = stream};
  memcpy(out, launch->sizes, sizeof launch->sizes);
}

/* `out` needs room for `count` pointers and a NULL. */
static inline void hk_batch_launch_args(hk_batch_launch *launch, void **out) {
  size_t count = launch->count;
  out[count] = NULL;
  if (launch->is_wide)
    while (count--)
      out[count] = (char *)launch + launch->words[count];
  else
    while (count--)
      out[count] = &launch->words[count];
}

/* Consecutive launches of a batch, which may be one graph. */
typedef struct hk_piece {
  size_t first, count, bytes;
  uint64_t hash; /* of its queue, position and nodes, and for some of the sizes too; never 0 */
} hk_piece;

#endif
