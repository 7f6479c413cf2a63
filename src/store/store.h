/* A store keeps entries by key. It is the cache directory, a bundle or a server, and callers reach
 * it only through the table of operations below.
 *
 * A store moves bytes and does not judge them: the caller decodes what it reads. Any thread may
 * call any operation, without the lock. A failed operation only sets the thread's error, which the
 * caller turns into a miss and a counter. */
#ifndef HK_STORE_STORE_H
#define HK_STORE_STORE_H

#include <time.h>

#include <hkcache/observe.h>

#include "observe/counters.h"
#include "store/entry.h"

typedef struct hk_store hk_store;

/* The right to compile one key, so that other processes wait for the result. It only saves work:
 * correctness never depends on it. Each kind of store puts its own struct behind the pointer. */
typedef struct hk_claim hk_claim;

/* Called for each key of a listing. A status other than HK_OK ends the listing, and is its result.
 */
typedef hk_status hk_store_key_fn(void *user, const hk_key *key);
/* Reads the store again after a wait for a claim, and returns whether it now has the entry. */
typedef bool hk_store_recheck_fn(void *user);

typedef struct hk_store_operations {
  /* What a hit in this store is reported as. */
  hk_tier tier;
  /* A read is cheap, so all local stores are read before any claim is waited for. */
  bool is_local;
  /* Its entries may be matched by their files on a machine that cannot make the key. */
  bool serves_without_compiler;

  /* Fills the empty `out`. If there is no such entry, it gives HK_OK with `out_found` false. */
  hk_status (*read)(hk_store *store, const hk_key *key, hk_text *out, bool *out_found);
  /* Lists the keys that have this request, or all keys if `request` is NULL. */
  hk_status (*list)(hk_store *store, const hk_digest *request, hk_store_key_fn *each, void *user);
  /* Adds one hit to the counters of this kind of store. */
  void (*count_hit)(hk_counters *counters);
  void (*close)(hk_store *store);

  /* ---- Each operation from here on may be NULL. But `write_later` needs `write`, `claim` needs
   * `release`, and `read_note` needs `write_note`. ---- */

  /* As `read`, but it does not count as a use for eviction. A store that has it is cheap enough to
   * read in full, which is done to explain a miss. */
  hk_status (*peek)(hk_store *store, const hk_key *key, hk_text *out, bool *out_found);
  /* Gives the counter under which the caller should report a failed `read`, or HK_STAT_COUNT if the
   * store has reported it itself. The default is HK_STAT_STORE_ERRORS. */
  hk_stat (*classify_failure)(hk_store *store, hk_status status);

  /* Publishes the entry atomically, replacing any that has the key. */
  hk_status (*write)(hk_store *store, const hk_key *key, const void *bytes, size_t size);
  /* Takes over `entry` and `claim`, writes the entry in the background, and then releases the
   * claim. It counts the outcome itself. Lookups prefer it to `write`. */
  void (*write_later)(hk_store *store, const hk_key *key, hk_text *entry, hk_claim *claim);
  /* Waits a limited time for what `write_later` has queued. */
  void (*flush)(hk_store *store);

  /* Waits while another process is compiling the key, and calls `recheck` whenever the entry may
   * have arrived; `recheck` may change `*key`. It cannot fail: at worst it returns NULL, and the
   * caller compiles without a claim. */
  hk_claim *(*claim)(hk_store *store, const hk_key *key, hk_store_recheck_fn *recheck, void *user);
  /* The same, but waiters learn at once if the holder dies, at the price of a connection. Only a
   * store whose `claim` lacks that has it. */
  hk_claim *(*claim_attended)(hk_store *store, const hk_key *key, hk_store_recheck_fn *recheck,
                              void *user);
  /* Call it on the thread that took the claim. It does nothing for NULL. */
  void (*release)(hk_store *store, hk_claim *claim);

  /* Notes are small files beside the entries, which hold the toolchain cache. A damaged note is not
   * found. */
  hk_status (*read_note)(hk_store *store, const hk_digest *name, hk_text *out, bool *out_found);
  hk_status (*write_note)(hk_store *store, const hk_digest *name, const void *bytes, size_t size);
} hk_store_operations;

/* The first member of each kind's own struct. */
struct hk_store {
  const hk_store_operations *operations;
  const char *name; /* its path or address, for messages */
  hk_store *next;   /* in the cache's list; see stores.h */
};

/* ---- liveness.c, for stores that have claims: whether the thread that holds a claim is still at
 * work. Others wait for it only that long. ---- */

/* Failures are not stored, so without a limit all waiters would try a broken kernel one after
 * another. A waiter compiles for itself after this many holders have left no entry. */
enum { HK_MAX_HOLDERS = 3 };

typedef struct hk_liveness {
  clockid_t clock;      /* the processor time of the thread */
  struct timespec used; /* what that clock said last */
  int64_t last_ran_ms;  /* when that time was last seen to grow */
  int64_t longest_sleep_ms;
} hk_liveness;

/* For the calling thread. A thread that waits for a compiler is asleep, so it is taken for hung
 * only after `longest_sleep_ms` without running; 0 means never. */
hk_liveness hk_liveness_begin(int64_t longest_sleep_ms);
/* Another thread calls this from time to time. */
bool hk_liveness_holds(hk_liveness *liveness);

#endif
