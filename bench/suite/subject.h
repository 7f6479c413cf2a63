/* A subject is one way from a key to its handle: a path of hkcache, a peer, or a rung of the
 * ladder. All are given the same keys in the same order, and checked against the same handles. */
#ifndef HK_BENCH_SUBJECT_H
#define HK_BENCH_SUBJECT_H

#include "../gate/loops.h"
#include "suite.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SUITE_FEW_KEYS 64 /* of the headline figures */
#define SUITE_SOME_KEYS 4096
#define SUITE_MANY_KEYS 1048576
#define SUITE_WINDOW 4096 /* lookups in one call of a loop */

typedef struct suite_subject {
  const char *name;
  const bench_path *path; /* with no `empty`, that of bench_lookup is taken */
  size_t max_keys;        /* 0 for no limit */

  /* For a typed path: the targets and lists of options that its call site sees in turn. */
  size_t site_targets, site_options;

  /* For a table of its own, one at a time. `create` leaves it empty if there is an `insert`.
   * There is a `remove` only if that is safe beside readers. */
  bool (*create)(const bench_keys *keys);
  void (*destroy)(void);
  bool (*insert)(const bench_key *key);
  bool (*remove)(const bench_key *key);

  /* Around any one thread's use of it. */
  void (*enter)(const bench_keys *keys);
  void (*leave)(void);
} suite_subject;

/* Lists that end in NULL. */
extern const suite_subject *const suite_paths[];
const suite_subject *const *suite_peers(void);

extern const suite_subject suite_lookup, suite_site, suite_control;
extern const size_t suite_sizes[4];

void suite_add_peer(const suite_subject *peer);
#define SUITE_PEER(peer)                                                                           \
  __attribute__((constructor(101))) static void add_##peer(void) {                                 \
    suite_add_peer(&(peer));                                                                       \
  }                                                                                                \
  struct suite_subject

/* ---- The fixture, which is kept for as long as the same one is asked for ---- */

typedef struct suite_fixture {
  bench_keys created; /* in the order of insertion, which is also that of their addresses */
  bench_keys visited; /* what the subject looks up: those shuffled, or its call site's */
} suite_fixture;

/* Any thread may ask. NULL on failure. */
const suite_fixture *suite_fixture_get(const suite_subject *subject, size_t key_count);
void suite_fixture_drop(void);

/* One thread's way round the keys. */
typedef struct suite_reader {
  const suite_subject *subject;
  const bench_keys *keys;
  size_t position;
  bool wrong;
} suite_reader;

/* The readers start at places spread evenly over the keys. */
suite_reader suite_reader_begin(const suite_subject *subject, const suite_fixture *shared,
                                int index, int count);
void suite_reader_run(suite_reader *reader, size_t lookups);
/* Fails if any lookup gave another handle than its key's. */
bool suite_reader_end(const suite_reader *reader);

/* Adds the benchmark "<name>/<keys>/threads:<threads>". */
void suite_add_hits(const suite_subject *subject, size_t key_count, int threads);
/* Adds "duel/<peer>/<keys>". */
void suite_add_duel(const suite_subject *peer, size_t key_count);

/* ---- For writing subjects ---- */

#define SUITE_INLINE static inline __attribute__((always_inline, unused))

/* The loop of bench_lookup around another `find`, which is inlined into it where it can be. */
SUITE_INLINE void suite_find_each(hk_kernel *(*find)(const bench_key *), void *user,
                                  size_t iterations) {
  bench_run *run = (bench_run *)user;
  const bench_key *items = run->keys->items;
  size_t mask = run->keys->mask;
  uintptr_t wrong = 0;
  for (size_t i = 0; i < iterations; i = hk_bench_next(i)) {
    const bench_key *key = &items[i & mask];
    HK_BENCH_HIDE(key);
    uintptr_t found = (uintptr_t)find(key);
    HK_BENCH_HIDE(found);
    wrong |= found ^ (uintptr_t)key->handle;
  }
  if (wrong)
    run->wrong = true;
}

/* One wide multiply: as cheap as a hash of three pointers gets with all of its bits mixed. */
SUITE_INLINE size_t suite_hash(const void *def, const void *target, const void *options) {
  __extension__ typedef unsigned __int128 wide;
  uint64_t sum = (uintptr_t)def + 3 * (uintptr_t)target + 8 * (uintptr_t)options;
  wide product = (wide)sum * UINT64_C(0x9e3779b97f4a7c15);
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

SUITE_INLINE bool suite_same_key(const bench_key *a, const bench_key *b) {
  return a->def == b->def && a->target == b->target && a->options == b->options;
}

#ifdef __cplusplus
}
#endif

#endif
