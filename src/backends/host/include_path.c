/* The directories in which gcc and clang search for includes. Both drop a directory that they are
 * given twice, under any path. The first mention stays, except that a mention as a system directory
 * wins over any -I. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/common/toolchain_info.h"
#include "backends/host/flags.h"
#include "backends/host/toolchain.h"
#include "base/containers.h"
#include "base/error.h"

typedef struct directory {
  const char *path;
  hk_chain chain;
  dev_t device;
  ino_t inode; /* 0 if unknown */
} directory;

static bool is_same(const directory *a, const directory *b) {
  return (a->inode && a->inode == b->inode && a->device == b->device) ||
         strcmp(a->path, b->path) == 0;
}

static bool is_outranked(const directory *all, size_t count, const directory *d) {
  for (const directory *other = all; other < all + count; other++) {
    bool outranks = d->chain >= HK_CHAIN_SYSTEM ? other->chain >= HK_CHAIN_SYSTEM && other < d
                                                : other->chain >= HK_CHAIN_SYSTEM ||
                                                      (other->chain == d->chain && other < d);
    if (outranks && is_same(d, other))
      return true;
  }
  return false;
}

/* gcc includes stdc-predef.h in every source, and takes the first that it finds. */
static void add_implicit_header(const char *path, hk_inputs *inputs) {
  char *header = hk_format("%s/" HK_IMPLICIT_HEADER, path);
  if (header && access(header, F_OK) != 0)
    free(header);
  else
    hk_strings_take(&inputs->forced, header);
}

static hk_status add(const directory *all, size_t count, const directory *d, hk_inputs *inputs) {
  bool outranked = is_outranked(all, count, d);
  if (d->chain == HK_CHAIN_QUOTE) {
    /* Only gcc drops a repeated -iquote directory. The first of them is the source's own
     * directory. */
    inputs->beside_is_maybe |= outranked && d == all;
    return hk_inputs_add_place(inputs, d->path, HK_PLACE_QUOTED | (outranked ? HK_PLACE_MAYBE : 0));
  }
  if (outranked)
    return HK_OK;
  if (d->chain < HK_CHAIN_BUILTIN)
    add_implicit_header(d->path, inputs);
  return hk_inputs_add_place(inputs, d->path, d->chain == HK_CHAIN_BUILTIN ? HK_PLACE_SYSTEM : 0);
}

hk_status hk_host_places_add(const hk_request *request, const hk_strings *info_lines,
                             hk_host_flags *flags, hk_inputs *inputs) {
  hk_strings *chains = flags->chains;
  hk_host_environment_add_includes(&flags->environment, &chains[HK_CHAIN_BRACKET],
                                   &chains[HK_CHAIN_SYSTEM]);
  hk_info_select(info_lines, HK_INFO_INCLUDES, &chains[HK_CHAIN_BUILTIN]);
  size_t count = 1;
  for (hk_chain chain = 0; chain < HK_CHAIN_COUNT; chain++) {
    if (chains[chain].failed)
      return hk_fail_memory();
    count += chains[chain].count;
  }
  directory *all = hk_zeroed(count, sizeof *all), *end = all;
  if (!all)
    return hk_fail_memory();
  *end++ = (directory){.path = request->directory, .chain = HK_CHAIN_QUOTE};
  for (hk_chain chain = 0; chain < HK_CHAIN_COUNT; chain++)
    for (size_t i = 0; i < chains[chain].count; i++)
      *end++ = (directory){.path = chains[chain].items[i], .chain = chain};

  /* The compiler's own list has no duplicates, so the commonest case needs no system call. */
  bool compare = count > 1 + chains[HK_CHAIN_BUILTIN].count;
  struct stat info;
  for (directory *d = all; compare && d < end; d++)
    if (stat(d->path, &info) == 0)
      *d = (directory){d->path, d->chain, info.st_dev, info.st_ino};

  inputs->place_paths.pool = hk_string_pool_retain(info_lines->pool);
  hk_status status = HK_OK;
  for (size_t i = 0; !status && i < info_lines->count; i++)
    if (info_lines->items[i][0] == HK_INFO_UNRANKED)
      status =
          hk_inputs_add_place(inputs, info_lines->items[i] + 1, HK_PLACE_MAYBE | HK_PLACE_SYSTEM);
  for (directory *d = all; !status && d < end; d++)
    status = add(all, count, d, inputs);
  free(all);
  return status;
}
