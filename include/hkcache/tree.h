/* A prefix tree maps sequences of records to definitions. A record is a few bytes of your own that
 * describe one operation, such as an addition in an expression that is to be fused.
 *
 * For each operation, you step a cursor through the tree with its record. These steps are called a
 * walk. If the tree knows the sequence, the walk ends at its definition without generating or
 * hashing any source, and without a lock. Any number of threads may share a tree, but only one
 * thread at a time may use a cursor. */
#ifndef HKCACHE_TREE_H
#define HKCACHE_TREE_H

#include <hkcache/hk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A set of sequences, each with its definition. */
typedef struct hk_tree hk_tree;
/* The position of one thread's walk in a tree. */
typedef struct hk_cursor hk_cursor;

/* The largest size of a record. */
#define HK_MAX_RECORD_BYTES 65536
/* The largest number of records in a sequence. */
#define HK_MAX_TREE_DEPTH 65536

/* ---- Trees ---- */

/* Creates a tree that holds up to `max_terminals` sequences, or 8192 if that is 0. In a full tree,
 * a new sequence evicts one that has not been used lately. */
HK_API hk_status hk_tree_create(size_t max_terminals, hk_tree **out);
/* Destroys a tree. You must still destroy its cursors, whose walks now end in HK_ERROR_STALE. Does
 * nothing for NULL. */
HK_API void hk_tree_destroy(hk_tree *tree);
/* Chooses what a full tree does with a new sequence. If `evicts` is 0, the tree refuses it with
 * HK_ERROR_LIMIT. Otherwise the tree evicts another, which is the default. */
HK_API void hk_tree_set_evicting(hk_tree *tree, int evicts);
/* Returns the number of sequences in the tree. */
HK_API size_t hk_tree_count(const hk_tree *tree);
/* Forgets all sequences. Walks that are under way can go on. If an hk_define_fn is running, its own
 * walk gets its result, but the tree does not store it. */
HK_API void hk_tree_reset(hk_tree *tree);
/* Writes a table of the lookups, hits and hit rate of each sequence, with totals, as text to print.
 * Fills `buffer` and returns the full length, as snprintf does. Returns 0 if memory runs out. */
HK_API size_t hk_tree_report(const hk_tree *tree, char *buffer, size_t size);

/* ---- Walks ---- */

/* Creates a cursor at the root of the tree. Make one for each thread, and use it for many walks. */
HK_API hk_status hk_cursor_create(hk_tree *tree, hk_cursor **out);
/* Frees a cursor. Does nothing for NULL. */
HK_API void hk_cursor_destroy(hk_cursor *cursor);

/* Adds one record to the walk. Records are copied and compared as bytes, so zero any padding in
 * them. Records of 8 to 16 bytes are the quickest. If a step fails, hk_cursor_finish fails too, so
 * one check there is enough. */
HK_API hk_status hk_cursor_step(hk_cursor *cursor, const void *record, size_t size);

/* Your function that makes the definition for a new sequence. It writes the definition to `out`,
 * and the tree takes over that reference. If it returns a failure, the tree ignores `out`, so
 * release whatever you made.
 *
 * It may use the tree through other cursors, but the finishing cursor only for hk_cursor_path. If
 * it finishes the sequence that it is defining, that call fails with HK_ERROR_INVALID. */
typedef hk_status hk_define_fn(void *user, hk_def **out);

/* Ends the walk, returns the definition of its sequence, and moves the cursor back to the root. It
 * calls `define` only for a new sequence, and only once even if several threads reach that sequence
 * together. On failure it returns NULL and leaves nothing in the tree.
 *
 * The definition is valid until this cursor finishes again or is destroyed. Call hk_def_retain to
 * keep it longer. */
HK_API hk_def *hk_cursor_finish(hk_cursor *cursor, hk_define_fn *define, void *user);
/* Ends the walk without adding anything to the tree, and moves the cursor back to the root. */
HK_API void hk_cursor_abandon(hk_cursor *cursor);

/* Returns 1 if a stored sequence continues from the cursor's position with this record, and
 * otherwise 0. It changes nothing. A sequence that is being defined counts as stored.
 *
 * Once a walk has left the stored sequences, or its branch has been evicted, this function and
 * hk_cursor_visits return 0 for the rest of the walk. They do so even if another cursor has stored
 * that sequence since. */
HK_API int hk_cursor_has_child(hk_cursor *cursor, const void *record, size_t size);
/* Returns how many finished walks of the stored sequences have passed through the cursor's
 * position. */
HK_API uint64_t hk_cursor_visits(hk_cursor *cursor);
/* Returns the id of the sequence that this cursor finished last, or 0 if there is none. Ids start
 * at 1 and are never reused. */
HK_API uint64_t hk_cursor_terminal_id(const hk_cursor *cursor);
/* Gives the walk so far as bytes, which suit the `key` of a generator. Each record appears as a
 * 32-bit little-endian size and then its bytes. The result is valid until the next call on this
 * cursor. */
HK_API hk_status hk_cursor_path(hk_cursor *cursor, const void **out_bytes, size_t *out_size);

#ifdef __cplusplus
}
#endif

#endif
