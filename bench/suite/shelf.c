/* Entries are taken apart here by the layout in docs/internals/formats.md. */
#include "shelf.h"

#include <endian.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <sodium.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define CODE_NAME "code%zu"

enum { KEY_OFFSET = 12, DIGEST_BYTES = 32, SECTIONS_OFFSET = 76, CODE_SECTION = 11 };

HK_SIGNATURE(axpy, (int32_t, n), (uint32_t, a), (const uint32_t *, x), (uint32_t *, y));

bool suite_shelf_create(const suite_loader *loader, suite_shelf *out) {
  *out = (suite_shelf){.loader = loader, .device = suite_device_get(loader->backend)};
  if (!out->device)
    return false;
  const char *parent = getenv("TMPDIR");
  snprintf(out->root, sizeof out->root, "%s/hk-bench-XXXXXX", parent ? parent : "/tmp");
  if (mkdtemp(out->root))
    return suite_shelf_reopen(out);
  *out->root = '\0';
  return gb_fail("cannot make a scratch directory; check TMPDIR");
}

void suite_shelf_destroy(suite_shelf *shelf) {
  hk_cache_destroy(shelf->cache);
  if (*shelf->root)
    suite_remove_tree(shelf->root);
  *shelf = (suite_shelf){0};
}

bool suite_shelf_reopen(suite_shelf *shelf) {
  char dir[SHELF_PATH_BYTES];
  snprintf(dir, sizeof dir, "dir=%s/cache", shelf->root);
  hk_cache_destroy(shelf->cache);
  const char *const *more = shelf->settings;
  const char *const settings[] = {dir, "max_idle=0", more[0], more[1], more[2], NULL};
  return suite_ok(hk_cache_create(settings, &shelf->cache)) &&
         shelf->loader->open(shelf->device, shelf->cache, &shelf->target);
}

bool suite_shelf_write(const suite_shelf *shelf, const char *name, const void *bytes, size_t size,
                       char out_path[SHELF_PATH_BYTES]) {
  snprintf(out_path, SHELF_PATH_BYTES, "%s/%s", shelf->root, name);
  FILE *file = fopen(out_path, "wbe");
  bool written = file && fwrite(bytes, 1, size, file) == size;
  return (file && fclose(file) == 0 && written) || gb_fail("cannot write '%s'", out_path);
}

/* Free `out` after a failure too. */
static bool find_entries(const suite_shelf *shelf, size_t count, glob_t *out) {
  char pattern[SHELF_PATH_BYTES];
  snprintf(pattern, sizeof pattern, "%s/cache/*/*.hk", shelf->root);
  *out = (glob_t){0};
  return (glob(pattern, 0, NULL, out) == 0 && out->gl_pathc == count) ||
         gb_fail("%zu kernels were stored, not %zu", out->gl_pathc, count);
}

static unsigned char *read_only_entry(const suite_shelf *shelf, size_t *out_size) {
  glob_t found;
  char *entry = find_entries(shelf, 1, &found) ? suite_read_file(*found.gl_pathv, out_size) : NULL;
  globfree(&found);
  return (unsigned char *)entry;
}

void suite_shelf_code_path(const suite_shelf *shelf, size_t index, char out[SHELF_PATH_BYTES]) {
  snprintf(out, SHELF_PATH_BYTES, "%s/" CODE_NAME, shelf->root, index);
}

static bool extract(const suite_shelf *shelf, const char *from, size_t index) {
  size_t size = 0, at = SECTIONS_OFFSET;
  char *entry = suite_read_file(from, &size), name[32], path[SHELF_PATH_BYTES];
  if (!entry)
    return false;
  snprintf(name, sizeof name, CODE_NAME, index);
  uint32_t head[2] = {0}; /* a section's tag and size */
  while (le32toh(head[0]) != CODE_SECTION && (at += le32toh(head[1])) + sizeof head <= size) {
    memcpy(head, entry + at, sizeof head);
    at += sizeof head;
  }
  bool written = le32toh(head[0]) == CODE_SECTION && at + le32toh(head[1]) <= size
                     ? suite_shelf_write(shelf, name, entry + at, le32toh(head[1]), path)
                     : gb_fail("the entry holds no code");
  free(entry);
  return written;
}

bool suite_shelf_extract(const suite_shelf *shelf, size_t count) {
  glob_t found;
  bool written = find_entries(shelf, count, &found);
  for (size_t i = 0; i < count && written; i++)
    written = extract(shelf, found.gl_pathv[i], i);
  globfree(&found);
  return written;
}

bool suite_shelf_pad(const suite_shelf *shelf, size_t count) {
  size_t size = 0;
  unsigned char *entry = read_only_entry(shelf, &size);
  bool written = entry && (sodium_init() >= 0 || gb_fail("libsodium does not start"));
  for (size_t i = 0; i < count && written; i++) {
    char hex[2][2 * DIGEST_BYTES + 1], name[192], path[SHELF_PATH_BYTES];
    for (size_t half = 0; half < 2; half++) {
      unsigned char *digest = entry + KEY_OFFSET + half * DIGEST_BYTES;
      randombytes_buf(digest, DIGEST_BYTES);
      sodium_bin2hex(hex[half], sizeof hex[half], digest, DIGEST_BYTES);
    }
    XXH128_canonical_t checksum;
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(entry, size - sizeof checksum));
    memcpy(entry + size - sizeof checksum, &checksum, sizeof checksum);
    snprintf(path, sizeof path, "%s/cache/%.2s", shelf->root, hex[0]);
    mkdir(path, 0700); /* or else the write fails */
    snprintf(name, sizeof name, "cache/%.2s/%s-%s.hk", hex[0], hex[0], hex[1]);
    written = suite_shelf_write(shelf, name, entry, size, path);
  }
  free(entry);
  return written;
}

bool suite_shelf_define(const suite_shelf *shelf, const char *text, hk_def **out) {
  static const hk_param params[] = {HK_PARAM(int32_t), HK_PARAM(uint32_t),
                                    HK_PARAM(const uint32_t *), HK_PARAM(uint32_t *)};
  char path[SHELF_PATH_BYTES];
  stpcpy(stpcpy(path, shelf->root), "/axpy.k");
  const hk_source source = {.struct_size = sizeof source, .text = text, .path = path};
  const hk_entry entry = {.name = "axpy", .params = params, .param_count = SUITE_COUNT(params)};
  return suite_ok(hk_def_create(&source, &entry, 1, out));
}

bool suite_shelf_check(const suite_shelf *shelf, hk_def *def, uint32_t salt) {
  suite_call call;
  bool right = suite_call_create(shelf->target, NULL, &call) &&
               suite_ok(axpy_launch(axpy_cast(hk_cached_lookup(def, shelf->target, NULL)),
                                    &call.config, call.n, call.a, call.x, call.y));
  call.launches = 1;
  right = right && suite_call_check(&call, salt);
  suite_call_destroy(&call);
  return right;
}

bool suite_shelf_salt(uint32_t *out) {
  return getrandom(out, sizeof *out, 0) == sizeof *out || gb_fail("getrandom failed");
}

void suite_shelf_spell(uint32_t salt, bool with_header, char out[SHELF_TEXT_BYTES]) {
  snprintf(out, SHELF_TEXT_BYTES, "%s#define SALT %uU\n%s",
           with_header ? "#include \"shared.h\"\n" : "", salt, suite_axpy_text);
}

bool suite_shelf_time(const suite_shelf *shelf, uint32_t salt, hk_stat stat, bool check,
                      double *out) {
  char text[SHELF_TEXT_BYTES];
  suite_shelf_spell(salt, false, text);
  uint64_t expected = hk_cache_stat(shelf->cache, stat) + 1;
  hk_def *def = NULL;
  hk_kernel *kernel;
  double start = suite_now();
  bool right = suite_shelf_define(shelf, text, &def) &&
               suite_ok(hk_lookup(def, shelf->target, NULL, &kernel));
  *out = suite_now() - start;
  right = right && (!check || suite_shelf_check(shelf, def, salt));
  hk_def_release(def);
  return right && (hk_cache_stat(shelf->cache, stat) == expected ||
                   gb_fail("another tier served the lookup"));
}
