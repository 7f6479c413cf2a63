/* The least that a program with a cache of its own must do to get a kernel from a file: no key, no
 * checksum, no signature. */
#ifndef HK_BENCH_BY_HAND_H
#define HK_BENCH_BY_HAND_H

#include "device.h"

#define SUITE_SLOTS 1000

typedef bool suite_load_fn(const char *path, size_t slot);

typedef struct suite_loader {
  const suite_backend *backend;
  /* Opens a target of `cache` on the device's first context, which `load` uses too. */
  bool (*open)(const suite_device *device, hk_cache *cache, hk_target **out);
  /* Reads what the compiler made of suite_axpy_text, and loads those bytes into an empty slot. */
  suite_load_fn *load;
  void (*unload)(size_t slot); /* after a failure too */
  /* NULL, or a loader that maps the file and so never sees most of it: a plain dlopen. */
  suite_load_fn *load_in_place;
} suite_loader;

extern const suite_loader suite_loaders[4];

/* The whole file, followed by a NUL, for the caller to free. NULL after gb_fail. */
char *suite_read_file(const char *path, size_t *out_size);

#endif
