/* A snapshot is one source as it was when it was read, with the entry points that are wanted of it.
 */
#ifndef HK_SOURCE_SNAPSHOT_H
#define HK_SOURCE_SNAPSHOT_H

#include <stdatomic.h>

#include "backends/backend.h"
#include "base/digest.h"
#include "source/directives.h"
#include "source/parts.h"

/* Immutable, apart from `references`. */
typedef struct hk_snapshot {
  hk_text text; /* as hk_request wants it; empty if a generator makes it */
  hk_code_format format;
  bool is_only_loaded;
  hk_directives directives; /* of the text and the parts */
  uint64_t serial;          /* unique in the process */
  hk_digest digest;         /* of all that the caller gave that can change the code */
  atomic_size_t references; /* used only by a snapshot on the heap */

  /* If not NULL, this snapshot is `base` with another text. It holds a reference to `base`, and
   * borrows the members below from it. */
  struct hk_snapshot *base;

  char *name, *directory;
  bool has_path; /* the caller gave one, which is the name */
  char *file;    /* the absolute path that the text was read from, or NULL */
  /* Sorted and distinct, so that their order in a definition does not matter. With none, the
   * backend lists the source's kernels. */
  char **entries;
  hk_declaration *declared; /* the first declaration of each entry point */
  size_t entry_count;
  hk_strings depends; /* absolute */
  hk_parts headers, links;
  char *compiler;

  hk_text key;
  hk_generate_fn *generate; /* NULL in a snapshot that has the generated text */
  void *user;
  hk_digest generator; /* of its code or its version */
  bool is_anonymous;   /* it has neither, so its output is not shared or stored */
} hk_snapshot;

/* The entry points must be valid. On failure there is nothing to free. */
hk_status hk_snapshot_init(const hk_source *source, const hk_entry *entries, size_t count,
                           hk_snapshot *out);
void hk_snapshot_free(hk_snapshot *snapshot);

/* The same on the heap. With no entry points, `name` stands in for a missing path. */
hk_status hk_snapshot_create(const hk_source *source, const hk_entry *entries, size_t count,
                             const char *name, hk_snapshot **out);
hk_snapshot *hk_snapshot_retain(hk_snapshot *snapshot);
void hk_snapshot_release(hk_snapshot *snapshot);

/* Makes a snapshot like `snapshot` but with `code`, which must come from hk_code_copy or
 * hk_code_read. */
hk_status hk_snapshot_derive(hk_snapshot *snapshot, hk_code_format format, const hk_text *code,
                             hk_snapshot **out);
/* Reads the snapshot's file again. `out` is a new snapshot, or NULL if the text is the same. */
hk_status hk_snapshot_reread(hk_snapshot *snapshot, hk_snapshot **out);

/* What was first declared of the entry point; an inferred declaration if it is not among them. */
const hk_declaration *hk_snapshot_declaration(const hk_snapshot *snapshot, const char *name);
/* The digest that the snapshot would have with this one entry point. A NULL declaration is an
 * inferred one. */
hk_digest hk_snapshot_digest_for(const hk_snapshot *snapshot, const char *entry,
                                 const hk_declaration *declared);
/* Whether every compile of one would give the same as that of the other. */
bool hk_snapshot_is_same_source(const hk_snapshot *a, const hk_snapshot *b);

/* ---- A generator's identity, which is the same in later processes ---- */

/* A digest of the code that a call of `function` with `user` runs. False if that code cannot be
 * named, as when it was made at run time or belongs to an interpreter. It records no failure. */
bool hk_callback_identify(const void *function, const void *user, hk_digest *out);

#endif
