/* A program is a source with the entry points that the caller has declared of it. hk_def_create
 * names them all at once. hk_program_create and HK_KERNEL name none at first: the backend lists the
 * source's kernels, and declarations are added as they are asked for. */
#ifndef HK_KERNEL_PROGRAM_H
#define HK_KERNEL_PROGRAM_H

#include <hkcache/program.h>

#include "module/module.h"

/* One entry point as it was declared. It is immutable, apart from `known`. */
typedef struct hk_declared {
  hk_program *program;
  hk_def *def; /* its definition that captures no values */
  char *name;
  size_t index;     /* in the program's `declared`, and of its cell in each module */
  bool is_inferred; /* then it has no parameters of its own */
  /* It stands for a listed program as a whole, and its name is the source's. */
  bool is_whole;
  /* The listing of a source can never serve it, as with an instance of a template. */
  bool needs_own_module;
  hk_entry_point alone; /* what a module of its own is made for */
  size_t param_count;
  hk_param *params;
  hk_layout *layouts; /* NULL, or one for each parameter */
  size_t *offsets;    /* of each captured value in a closure, and of their end */
  /* For batches. `word_count` is `param_count` if there are at most 64 parameters, each of 4 or 8
   * bytes, and otherwise UINT32_MAX. Bit i of `long_words` is set if parameter i has 8. */
  uint32_t word_count;
  uint64_t long_words;
  _Atomic(const hk_site_key **) slots; /* the table of its call sites, or NULL; see site.c */
  struct hk_known_signature *known;    /* see contract.c; guarded by the lock */
} hk_declared;

struct hk_program {
  /* Guarded by the lock. */
  hk_module_set module_set;
  size_t references; /* one for each definition that is not released, and one for a refresh */
  uint64_t rereads;
  uint64_t refreshes_before; /* how many refreshes had begun when its file was first read */
  hk_list link;
  hk_declared **declared; /* in a listed program, the first is the one that `is_whole` */
  size_t count;
  hk_table by_name;                 /* a listed program's other declarations */
  struct hk_kept_names *kept_names; /* what hk_program_kernels has returned */

  void (*release)(void *user); /* the generator's */
};

/* ---- declared.c ---- */

/* HK_ERROR_INVALID or HK_ERROR_LIMIT if the entry point's name or parameters are impossible. */
hk_status hk_entry_check(const hk_entry *entry);
/* A copy of `entry` with a definition, in no program yet. NULL if memory runs out. */
hk_declared *hk_declared_create(const hk_entry *entry);
void hk_declared_free(hk_declared *declared);
bool hk_declared_equal(const hk_declared *a, const hk_declared *b);

/* ---- program.c ---- */

/* Makes a program of `source`. With no entry points it is a listed one, and `name` stands in for a
 * missing path. It is in no list until hk_program_publish_may_unlock. */
hk_status hk_program_make(const hk_source *source, const hk_entry *entries, size_t count,
                          const char *name, hk_program **out);
void hk_program_publish_may_unlock(hk_program *program);
/* For a program that was never published. */
void hk_program_discard(hk_program *program);
/* Gives the program a declaration, whose definition then holds a reference to it. */
hk_status hk_program_add(hk_program *program, hk_declared *declared);
/* Drops a reference. The last one ends the modules and frees the program. */
void hk_program_release_may_unlock(hk_program *program);

/* Gives the program its file's text as it is now. */
hk_status hk_program_reread_may_unlock(hk_program *program);

/* For a refresh: calls `action` on each program that exists now, keeping the program alive
 * meanwhile. `action` is called with the lock held, and may give it up. A program that is still
 * being created rereads its file for itself. */
void hk_programs_for_each_may_unlock(void (*action)(hk_program *program, void *user), void *user);

/* ---- listed.c ---- */

/* The one program that all call sites with an equal source share. It is never freed. */
hk_status hk_program_share(const hk_source *source, const char *name, hk_program **out);
/* Copies the names, unless an equal list is kept already. The copy lasts as long as the program. */
hk_status hk_program_keep_names(hk_program *program, const hk_strings *names,
                                const hk_strings **out);
void hk_program_free_names(hk_program *program);

/* The work of hk_cache_refresh. Call it without the lock. */
hk_status hk_programs_refresh(hk_cache_state *cache);

#endif
