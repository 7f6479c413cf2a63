/* What a compile will depend on besides the text of its request, found without running it. src/key/
 * makes the artifact's key from this, so whatever is missing here can make it stale. */
#ifndef HK_BACKENDS_COMMON_INPUTS_H
#define HK_BACKENDS_COMMON_INPUTS_H

#include <hkcache/hk.h>

#include "base/digest.h"
#include "base/stamp.h"
#include "base/strings.h"
#include "base/text.h"

/* ---- The toolchain cache, which keeps the results of slow probes ---- */

/* Examines a toolchain. Appends lines of toolchain info, and lists every path that they depend on:
 * files that it read or ran, and places where it looked in vain. */
typedef hk_status hk_probe_fn(void *user, hk_strings *out_info, hk_strings *out_watched);

typedef struct hk_toolchain_cache {
  /* Artifacts may leave this process. Otherwise a toolchain's identity need not be the same on
   * another machine, and stamps may stand in for digests of its files. */
  bool persistent;
  /* Appends the answer to `question`, a list of all that it depends on apart from files. The answer
   * comes from memory or the cache's directory while stat finds no watched path changed, and
   * otherwise from `probe`, which may run on several threads at once. Failures are not kept. */
  hk_status (*ask)(struct hk_toolchain_cache *self, const hk_strings *question, hk_probe_fn *probe,
                   void *user, hk_strings *out_info);
  /* The same for an answer that only this process may reuse. One that watches no path is not kept.
   */
  hk_status (*ask_in_process)(struct hk_toolchain_cache *self, const hk_strings *question,
                              hk_probe_fn *probe, void *user, hk_strings *out_info);
  /* Gives the digest of the file at `path`, for which stat has just given `stamp`. A file is read
   * only once while its stamp stays the same. */
  hk_status (*digest_file)(struct hk_toolchain_cache *self, const char *path, const hk_stamp *stamp,
                           hk_digest *out);
} hk_toolchain_cache;

/* ---- The inputs of one compile ---- */

enum {
  HK_PLACE_QUOTED = 1, /* searched only for #include "..." */
  HK_PLACE_MAYBE = 2,  /* perhaps not searched: a match counts, and the search goes on */
  HK_PLACE_SYSTEM = 4  /* the toolchain's own, not named by a flag or the environment */
};

typedef struct hk_place {
  char *path; /* a relative one starts from the working directory */
  unsigned kind;
} hk_place;

/* `{0}` is an empty one. Everything in it is owned. */
typedef struct hk_inputs {
  /* What decides the code even where there is no compiler to ask: the resolved architecture, the
   * flags in their order but without those that only name places or files listed below, and the
   * environment that reaches the compiler. No absolute path unless the code depends on it. */
  hk_strings recipe;

  /* The toolchain's identity, as lines for people: versions, and digests of its files. No path, no
   * time. Empty if this machine has no compiler for the backend; the rest is filled as far as it
   * can be. */
  hk_strings toolchain;

  /* The directories that are searched for includes, in order. A quoted include is first looked for
   * beside the file that has it, which for the source is the request's directory. */
  hk_place *places;
  size_t place_count;
  hk_strings place_paths; /* it owns the paths of `places` */
  bool beside_is_maybe;   /* the compiler may not look beside the including file first */

  hk_strings builtin; /* headers that the backend supplies from memory, whatever is on disk */
  hk_strings forced;  /* as in -include: looked for in the working directory, then as if quoted */
  hk_strings other_files; /* paths of other files that go into the code, such as static libraries */

  hk_strings notes; /* the backend's own, for its `compile`; they are no part of the key */

  bool embeds_paths; /* the code will hold the paths of its files, as with debug information */
  char *untracked;   /* not NULL: why the result may depend on something that is not listed */
} hk_inputs;

hk_status hk_inputs_add_place(hk_inputs *inputs, const char *path, unsigned kind);
/* Gives the reason why a compile cannot be stored, unless `*reason` already holds one. `reason` is
 * the `untracked` of an hk_inputs or an hk_build. Returns HK_OK unless memory runs out. */
hk_status hk_untracked_set(char **reason, const char *format, ...) HK_PRINTF(2);
#define hk_inputs_give_up(inputs, ...) hk_untracked_set(&(inputs)->untracked, __VA_ARGS__)
/* HK_ERROR_NO_MEMORY if memory ran out for one of the lists. */
hk_status hk_inputs_status(const hk_inputs *inputs);
void hk_inputs_free(hk_inputs *inputs);

#endif
