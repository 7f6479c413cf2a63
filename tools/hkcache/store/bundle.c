/* `hkcache bundle` */
#include "bundle_writer.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#include "../progress.h"
#include "../spell.h"
#include "disclosure.h"

static const char help[] =
    "Usage: hkcache bundle [OPTION...] OUTPUT\n"
    "\n"
    "Packs the directory's entries into one read-only file. A program whose HKCACHE_BUNDLE names "
    "it\n"
    "finds those kernels there, even on a machine with no compiler. A bundle at OUTPUT is "
    "replaced.\n"
    "The bundle holds compiled code and signatures, and no source text, flags or warnings.\n"
    "Triton's entries stay whole, with their intermediate code and its paths.\n"
    "Of paths, it keeps only those of system headers and of some files that the compiler found.\n"
    "\n" DIR_HELP FILTER_HELP
    "  --with-source     keep entries whole, with all of those; only you may read the file\n"
    "  --with-generated  keep the source text that generators made, so that they need not run\n"
    "  --force           replace OUTPUT even if it is not a sound bundle\n"
    "\n"
    "Exit status: 0 written, 1 written without some entries that cannot be used, 2 not written.\n"
    "\n"
    "Example: hkcache bundle --arch sm_90 kernels.hkb\n";

enum { MAX_NOTES = 10 };

typedef struct choices {
  bool with_source, with_generated, force;
} choices;

typedef struct packing {
  const store_options *options;
  choices chosen;
  hk_bundle_writer *writer;
  uint64_t entries, bytes, left_out, generated_left_out, notes;
} packing;

static volatile sig_atomic_t interruption;

static void note_interruption(int number) {
  interruption = number;
}

/* A signal is put off until the unfinished file, which may be gigabytes, has been removed. A second
 * signal kills at once. */
static bool defer_interruptions(void) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
  const struct sigaction action = {.sa_handler = note_interruption,
                                   .sa_flags = SA_RESTART | SA_RESETHAND};
  for (size_t i = 0; i < HK_LENGTH(numbers); i++) {
    struct sigaction old;
    if (sigaction(numbers[i], NULL, &old) != 0 ||
        (old.sa_handler != SIG_IGN && sigaction(numbers[i], &action, NULL) != 0))
      return COMMAND_FAIL("cannot handle signals: %s", strerror(errno));
  }
  return true;
}

static hk_status add(packing *p, const hk_key *key, const hk_text *bytes) {
  p->entries++;
  p->bytes += bytes->size;
  return hk_bundle_add(p->writer, key, bytes->data, bytes->size);
}

static hk_status add_stripped(packing *p, const entry *loaded) {
  if (p->notes < MAX_NOTES && disclosure_report(loaded) && ++p->notes == MAX_NOTES)
    command_complain("note: further entries are not checked for such things");
  const hk_key *key = &loaded->item->key;
  hk_cache_entry decoded;
  hk_status status = hk_cache_entry_decode(loaded->bytes.data, loaded->bytes.size, key, &decoded);
  if (status)
    return status;
  hk_text bytes = {0};
  status = hk_cache_entry_strip(&decoded);
  if (!status)
    status = hk_cache_entry_encode(&decoded, &bytes);
  if (!status)
    status = add(p, key, &bytes);
  hk_text_free(&bytes);
  hk_cache_entry_free(&decoded);
  return status;
}

/* Without this entry the generator runs again, and the bundle has the code for what it makes. */
static bool is_generated_source(const hk_cache_entry *decoded) {
  return entry_is_generated(decoded) && strcmp(hk_text_string(&decoded->build.log), "source") == 0;
}

static hk_status pack_sound(packing *p, const entry *loaded) {
  if (p->chosen.with_source)
    return add(p, &loaded->item->key, &loaded->bytes);
  if (p->chosen.with_generated || !is_generated_source(&loaded->decoded))
    return add_stripped(p, loaded);
  p->generated_left_out++;
  return HK_OK;
}

static bool pack_entry(void *user, const entry *loaded) {
  packing *p = user;
  if (loaded->state != ENTRY_SOUND) {
    command_complain("leaving out the %s entry %s: %s (in %s)", entry_state_name(loaded->state),
                     loaded->item->id.text, hk_last_error(), loaded->item->path);
    p->left_out++;
  } else if (store_selects(p->options, &loaded->decoded) && pack_sound(p, loaded)) {
    return command_fail_library();
  }
  return !interruption;
}

/* A mistyped argument must not overwrite a source file. */
static bool may_replace(const char *path) {
  struct stat info;
  if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size)
    return true;
  hk_store *old;
  if (hk_bundle_open(path, &old))
    return COMMAND_FAIL("'%s' exists, and is not a sound bundle; pass --force to replace it", path);
  old->operations->close(old);
  return true;
}

static bool has_entries(const opened_store *from, const packing *p) {
  if (p->entries)
    return true;
  if (p->generated_left_out)
    return COMMAND_FAIL("'%s' has only source text that generators made, so no bundle was written; "
                        "--with-generated packs that",
                        from->store->name);
  if (from->count > p->left_out)
    return COMMAND_FAIL("no entry of '%s' fits the filters, so no bundle was written; `hkcache "
                        "list` shows what is there",
                        from->store->name);
  return COMMAND_FAIL("'%s' has no sound entry, so no bundle was written; fill it with `hkcache "
                      "compile`, or by running a program",
                      from->store->name);
}

static int pack(const opened_store *from, const store_options *options, choices chosen,
                const char *path) {
  packing p = {.options = options, .chosen = chosen};
  if (!defer_interruptions() || (hk_bundle_begin(path, &p.writer) && !command_fail_library()))
    return EXIT_TROUBLE;
  bool is_private = chosen.with_source || chosen.with_generated;
  if ((is_private && hk_bundle_keep_private(p.writer) && !command_fail_library()) ||
      !store_walk(from, "packing", pack_entry, &p) || !has_entries(from, &p)) {
    hk_bundle_abandon(p.writer);
    return EXIT_TROUBLE;
  }
  progress_announce("writing", path);
  if (hk_bundle_finish(p.writer)) {
    command_fail_library();
    return EXIT_TROUBLE;
  }
  command_say("wrote %s, %s, to %s", spell_entries(p.entries).text, spell_size(p.bytes).text, path);
  if (p.generated_left_out)
    command_say("left out %s of generated source text, so those generators will run again; "
                "--with-generated keeps it",
                spell_entries(p.generated_left_out).text);
  if (!p.left_out)
    return EXIT_PASSED;
  command_complain("the bundle lacks %s; see `hkcache verify`", spell_entries(p.left_out).text);
  return EXIT_CHECK_FAILED;
}

static bool parse_arguments(int argc, char **argv, store_options *out, choices *out_chosen) {
  enum { FORCE = OPTION_OWN, WITH_SOURCE, WITH_GENERATED };
  static const struct option known[] = {DIR_OPTION,
                                        FILTER_OPTIONS,
                                        {"force", no_argument, NULL, FORCE},
                                        {"with-source", no_argument, NULL, WITH_SOURCE},
                                        {"with-generated", no_argument, NULL, WITH_GENERATED},
                                        {0}};
  for (int option; (option = command_next_option(argc, argv, ":", known)) != OPTION_END;) {
    if (option == FORCE)
      out_chosen->force = true;
    else if (option == WITH_SOURCE)
      out_chosen->with_source = true;
    else if (option == WITH_GENERATED)
      out_chosen->with_generated = true;
    else if (!store_take_option(option, out))
      return false;
  }
  return command_has_operands(argc, argv, 1, 1, "the path of the bundle to write");
}

static int run(int argc, char **argv) {
  store_options options = {.needs_directory = true};
  opened_store from = {0};
  choices chosen = {0};
  int status = EXIT_TROUBLE;
  if (parse_arguments(argc, argv, &options, &chosen) &&
      (chosen.force || may_replace(argv[optind])) && store_open(&options, &from) &&
      store_index(&from))
    status = pack(&from, &options, chosen, argv[optind]);
  store_close(&from);
  store_options_free(&options);
  if (interruption)
    raise(interruption);
  return status;
}

const command bundle_command = {"bundle", "pack entries into one file, to ship with a program",
                                help, run};
