/* The disk cache is never stale, and never recompiles for nothing, on the target that
 * HK_TEST_TARGET names. Each run has a new cache, as a new process would. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/disk.h"

#define KERNEL_TEXT PORTABLE "KERNEL void value(GLOBAL int *out) { *out = VALUE; }\n"

static const char *path_of(fixture *f, const char *name) {
  return text_of("%s/%s", f->directory, name);
}

static void a_second_run_compiles_nothing(void **state) {
  USE_FIXTURE;
  disk_run run = {.text = "#include <stdint.h>\n" KERNEL_TEXT,
                  .options = OPTIONS("-DVALUE=INT32_C(3)")};
  assert_compiles(f, &run, 3);
  assert_hits(f, &run, 3);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_PROBES), 0);
  assert_int_equal(list_entries(f).count, 1);

  /* Signatures come from the entry, too. */
  assert_fails(try_lookup(define(f, run.text, "value", HK_PARAM(float *)), f->target, run.options),
               HK_ERROR_SIGNATURE, "parameter 1", "float *");
  reopen_on_disk(f, NULL);
  assert_fails(try_lookup(define(f, run.text, "value", HK_PARAM(int *), HK_PARAM(int)), f->target,
                          run.options),
               HK_ERROR_SIGNATURE, "parameter 2");
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), 0);
}

static void a_nested_header_changes_with_size_and_time_kept(void **state) {
  USE_FIXTURE;
  write_file(f->directory, "inc/outer.h", "#include \"deep/inner.h\"\n");
  const char *inner = write_file(f->directory, "inc/deep/inner.h", "#define VALUE 1\n");
  disk_run run = {.text = "#include <outer.h>\n" KERNEL_TEXT,
                  .options = OPTIONS("-I", path_of(f, "inc"))};
  assert_compiles(f, &run, 1);

  struct stat before;
  assert_int_equal(stat(inner, &before), 0);
  write_file(f->directory, "inc/deep/inner.h", "#define VALUE 2\n");
  assert_int_equal(
      utimensat(AT_FDCWD, inner, (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
  /* A new definition in the same cache sees the edit as well. */
  check_disk_run(f, &run, 2);
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), 2);
  assert_hits(f, &run, 2);

  write_file(f->directory, "inc/deep/inner.h", "#define VALUE 1\n");
  assert_hits(f, &run, 1);
}

static void a_header_that_appears_is_used(void **state) {
  USE_FIXTURE;
  write_file(f->directory, "a/unrelated.h", "");
  write_file(f->directory, "b/x.h", "#define BASE 10\n");
  disk_run run = {.text = "#include <x.h>\n"
                          "#if __has_include(<extra.h>)\n#define VALUE (BASE + 1)\n"
                          "#else\n#define VALUE BASE\n#endif\n" KERNEL_TEXT,
                  .options = OPTIONS("-Ia", "-Ib")};
  fixture_chdir(f, f->directory);
  assert_compiles(f, &run, 10);
  write_file(f->directory, "a/x.h", "#define BASE 20\n");
  assert_compiles(f, &run, 20);
  write_file(f->directory, "b/x.h", "#error hidden by a/x.h, so it does not count\n");
  assert_hits(f, &run, 20);
  write_file(f->directory, "b/extra.h", "");
  assert_compiles(f, &run, 21);
}

static void moving_everything_compiles_nothing(void **state) {
  USE_FIXTURE;
  static const char old[] = "old \"$x\" \xc3\xa9", new[] = "new 'place'";
  write_file(f->directory, text_of("%s/inc/far.h", old), "\xef\xbb\xbf#include \"near.h\"\r\n");
  write_file(f->directory, text_of("%s/inc/near.h", old), "#define VALUE 8");
  write_file(f->directory, text_of("%s/value.k", old), "#include <far.h>\n" KERNEL_TEXT);
  disk_run run = {.path = text_of("%s/%s/value.k", f->directory, old),
                  .options = OPTIONS(text_of("-I%s/%s/inc", f->directory, old)),
                  .setting = text_of("dir=%s/%s/cache", f->directory, old)};
  assert_compiles(f, &run, 8);

  assert_int_equal(rename(path_of(f, old), path_of(f, new)), 0);
  fixture_chdir(f, path_of(f, new));
  run = (disk_run){
      .path = "value.k", .options = OPTIONS("-I", "nothing", "-I./inc/"), .setting = "dir=cache"};
  assert_hits(f, &run, 8);
}

static void the_order_of_flags_counts(void **state) {
  USE_FIXTURE;
  const char *text = "#ifdef A\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n" KERNEL_TEXT;
  assert_compiles(f, &(disk_run){.text = text, .options = OPTIONS("-DA", "-UA")}, 2);
  assert_compiles(f, &(disk_run){.text = text, .options = OPTIONS("-UA", "-DA")}, ANY_VALUE);
}

typedef enum damage { EMPTIED, CUT, ZEROED, FLIPPED, SWAPPED, BAD_CODE, DAMAGE_KINDS } damage;

static size_t read_entry(const char *path, unsigned char *out, size_t room) {
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = read(fd, out, room);
  close(fd);
  require(size > 0 && (size_t)size < room);
  return (size_t)size;
}

/* By docs/internals/formats.md: the code is section 11, and the checksum ends the entry. */
static void spoil_code(unsigned char *entry, size_t size) {
  size_t at = 76, covered = size - 16;
  uint32_t head[2];
  for (; memcpy(head, entry + at, sizeof head), le32toh(head[0]) != 11; at += 8 + le32toh(head[1]))
    require(at < covered);
  memset(entry + at + 8, 'x', le32toh(head[1]));
  entry[at + 8] = 0;
  XXH128_canonicalFromHash((XXH128_canonical_t *)(entry + covered), XXH3_128bits(entry, covered));
}

static void a_damaged_entry_is_rebuilt_once(void **state) {
  USE_FIXTURE;
  static unsigned char bytes[1 << 20], other[1 << 20];
  assert_compiles(f, &(disk_run){.text = KERNEL_TEXT, .options = OPTIONS("-DVALUE=9")}, 9);
  size_t other_size = read_entry(list_entries(f).paths[0], other, sizeof other);
  assert_int_equal(unlink(list_entries(f).paths[0]), 0);
  disk_run run = {.text = KERNEL_TEXT, .options = OPTIONS("-DVALUE=4")};
  assert_compiles(f, &run, 4);
  const char *entry = list_entries(f).paths[0];

  for (damage kind = 0; kind < DAMAGE_KINDS; kind++) {
    size_t size = read_entry(entry, bytes, sizeof bytes);
    if (kind == EMPTIED || kind == CUT)
      size = kind == CUT ? size - 1 : 0;
    else if (kind == ZEROED)
      memset(bytes, 0, size);
    else if (kind == FLIPPED)
      bytes[size / 2] ^= 4;
    else if (kind == SWAPPED)
      memcpy(bytes, other, size = other_size);
    else
      spoil_code(bytes, size);
    write_bytes("", entry + 1, bytes, size);

    reopen_on_disk(f, NULL);
    check_disk_run(f, &run, 4);
    /* Only a disk hit goes on to a loader. */
    assert_int_equal(hk_cache_stat(f->cache, HK_STAT_DISK_HITS), kind == BAD_CODE);
    assert_int_equal(hk_cache_stat(f->cache, HK_STAT_COMPILES), 1);
    assert_int_equal(hk_cache_stat(f->cache, HK_STAT_DAMAGED), 1);
    assert_notice(f, HK_STAT_DAMAGED, kind == BAD_CODE ? "does not load" : "damaged");
    assert_hits(f, &run, 4);
  }
}

static void a_failure_is_not_stored(void **state) {
  USE_FIXTURE;
  reopen_on_disk(f, NULL);
  assert_fails(try_lookup(define(f, KERNEL_TEXT, "value", HK_PARAM(int *)), f->target, NULL),
               HK_ERROR_COMPILE, "VALUE");
  assert_int_equal(list_entries(f).count, 0);
}

static void a_long_name_is_stored_and_found(void **state) {
  USE_FIXTURE;
  if (test_backend_is("opencl"))
    skip(); /* PoCL makes a file name of it */
  const char *name = text_of("k%03999d", 0);
  disk_run run = {.text = text_of(PORTABLE "KERNEL void %s(GLOBAL int *out) { *out = 6; }\n", name),
                  .entry = name};
  assert_compiles(f, &run, 6);
  assert_hits(f, &run, 6);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FIXTURE_TEST(a_second_run_compiles_nothing),
      FIXTURE_TEST(a_nested_header_changes_with_size_and_time_kept),
      FIXTURE_TEST(a_header_that_appears_is_used),
      FIXTURE_TEST(moving_everything_compiles_nothing),
      FIXTURE_TEST(the_order_of_flags_counts),
      FIXTURE_TEST(a_damaged_entry_is_rebuilt_once),
      FIXTURE_TEST(a_failure_is_not_stored),
      FIXTURE_TEST(a_long_name_is_stored_and_found),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
