/* A scratch cache directory, and the kernels that the disk benchmarks keep in it. */
#ifndef HK_BENCH_SHELF_H
#define HK_BENCH_SHELF_H

#include "by_hand.h"

#define SHELF_PATH_BYTES 1024
#define SHELF_TEXT_BYTES 1024

typedef struct suite_shelf {
  const suite_loader *loader;
  const suite_device *device;
  char root[SHELF_PATH_BYTES / 2]; /* holds cache/, and whatever else a benchmark writes */
  hk_cache *cache;                 /* it keeps no idle artifact, so each new definition misses */
  hk_target *target;
  const char *settings[3]; /* more for the next reopening, up to the first NULL */
} suite_shelf;

/* Destroy `out` after a failure too. */
bool suite_shelf_create(const suite_loader *loader, suite_shelf *out);
void suite_shelf_destroy(suite_shelf *shelf);
/* Replaces the cache with one that knows nothing yet, as in a new process. */
bool suite_shelf_reopen(suite_shelf *shelf);

/* Writes root/name. */
bool suite_shelf_write(const suite_shelf *shelf, const char *name, const void *bytes, size_t size,
                       char out_path[SHELF_PATH_BYTES]);
/* Writes the code of each of the directory's `count` entries as a plain file. */
bool suite_shelf_extract(const suite_shelf *shelf, size_t count);
void suite_shelf_code_path(const suite_shelf *shelf, size_t index, char out[SHELF_PATH_BYTES]);
/* Adds copies of the only entry under random keys. They are valid, and nothing asks for them. */
bool suite_shelf_pad(const suite_shelf *shelf, size_t count);

/* Defines `axpy` from `text`, as a file in the root. Release `out` after a failure too. */
bool suite_shelf_define(const suite_shelf *shelf, const char *text, hk_def **out);
/* Launches the kernel, and checks that it adds `salt`. */
bool suite_shelf_check(const suite_shelf *shelf, hk_def *def, uint32_t salt);

bool suite_shelf_salt(uint32_t *out);
/* The text of a kernel that adds `salt`. */
void suite_shelf_spell(uint32_t salt, bool with_header, char out[SHELF_TEXT_BYTES]);
/* Times it from text to handle, and fails unless that raises `stat` by one. With `check`, it also
 * runs the kernel. */
bool suite_shelf_time(const suite_shelf *shelf, uint32_t salt, hk_stat stat, bool check,
                      double *out);

#endif
