/* The CUDA side of the same program, after it has adopted hkcache. It only launches and waits. */
#include <stdio.h>
#include <stdlib.h>

#include <hkcache/memory.h>

#include "foreign.h"

HK_KERNEL(empty, "extern \"C\" __global__ void empty(int *out) {}", (int *, out));

static hk_target *target;

static void check(hk_status status) {
  if (!status)
    return;
  fprintf(stderr, "adopted: %s\n", hk_last_error());
  exit(1);
}

static void open_device(bool wants_gpu) {
  (void)wants_gpu;
  if (hk_target_open(NULL, "cuda", &target))
    exit(FOREIGN_UNAVAILABLE);
  check(hk_target_sync(target));
}

static void build(const char *name, long spins) {
  (void)name, (void)spins;
}

static void launch(void) {
  static const hk_launch_config config = {.grid = {1}, .block = {32}};
  check(empty_launch(empty_lookup(target, NULL), &config, NULL));
}

static void finish(void) {
  check(hk_target_sync(target));
}

const foreign_driver foreign_cuda = {
    .open = open_device, .build = build, .launch = launch, .finish = finish};
