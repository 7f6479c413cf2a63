/* Identifying NVRTC and nvJitLink for the key, without loading them on a disk hit.
 *
 * The toolchain cache is asked one of two questions. Until a tool is loaded, the question is which
 * files dlopen would find, and the answer serves every process with the same search path. Once the
 * tool is loaded, the search path may have changed and no longer matters, so the question is what
 * the loaded files contain. */
#include "backends/cuda/build.h"

#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/common/toolchain_info.h"
#include "backends/cuda/compiler.h"
#include "backends/cuda/linker.h"
#include "base/strings.h"

#define REPLACED                                                                                   \
  "%s was replaced after this process loaded it, or /proc is not there to tell; restart the "      \
  "process"

/* ---- The tools ---- */

/* The kinds of toolchain info that say where NVRTC is, as in hk_cuda_installation. */
enum { INFO_VERSION = 'V', INFO_PATH = 'P', INFO_REAL_PATH = 'R' };

typedef struct installed {
  int major, minor;
  const hk_cuda_file *files; /* the library, and NVRTC's builtins; NULL if it is not loaded */
  size_t file_count;
  size_t candidates_tried;
} installed;

typedef struct tool {
  const char *title, *topic; /* for messages, and for questions to the toolchain cache */
  const char *labels[2];     /* of its files; the first is the library's stem */
} tool;

static const tool tools[] = {
    [HK_CUDA_NVRTC] = {"NVRTC", "nvrtc", {"libnvrtc", "libnvrtc-builtins"}},
    [HK_CUDA_SOURCE_LINKER] = {"nvJitLink", "nvjitlink with nvrtc", {"libnvJitLink"}},
    [HK_CUDA_CODE_LINKER] = {"nvJitLink", "nvjitlink", {"libnvJitLink"}},
};

static installed find_loaded(hk_cuda_tool which, const hk_cuda_choice *choice) {
  if (which == HK_CUDA_NVRTC) {
    const hk_nvrtc *n = hk_nvrtc_loaded(choice);
    return n ? (installed){n->major, n->minor, n->files, HK_LENGTH(n->files), n->candidates_tried}
             : (installed){0};
  }
  const hk_linker *l = hk_linker_loaded(choice, which == HK_CUDA_SOURCE_LINKER);
  return l ? (installed){l->major, l->minor, &l->file, 1, l->candidates_tried} : (installed){0};
}

typedef struct search {
  hk_cuda_tool which;
  hk_cuda_choice *choice;
  hk_toolchain_cache *toolchains;     /* set by `ask` */
  hk_cuda_installation *installation; /* to fill, or NULL */
  hk_strings question;                /* empty until it is formed */
} search;

/* dlopen prefers a copy that another part of the program has loaded. */
static int add_loaded_copy(struct dl_phdr_info *object, size_t size, void *user) {
  (void)size;
  search *s = user;
  const char *name = hk_base_name(object->dlpi_name);
  if (hk_starts_with(name, tools[s->which].labels[0]) ||
      (s->which == HK_CUDA_SOURCE_LINKER && hk_starts_with(name, "libnvrtc")))
    hk_strings_take(&s->question, hk_format("loaded %s", object->dlpi_name));
  return 0;
}

/* ---- Probes ---- */

static bool is_unchanged(const installed *copy) {
  for (size_t i = 0; i < copy->file_count; i++) {
    struct stat info;
    if (stat(copy->files[i].real_path, &info) != 0)
      return false;
    hk_stamp stamp = hk_stamp_of(&info);
    if (!hk_stamp_equal(&stamp, &copy->files[i].stamp))
      return false;
  }
  return true;
}

static hk_status identify(const search *s, bool as_sought, hk_toolchain_info *toolchain_info) {
  const tool *t = &tools[s->which];
  const installed copy = find_loaded(s->which, s->choice);
  hk_strings_take(toolchain_info->lines,
                  hk_format("%c%s %d.%d", HK_INFO_IDENTITY, t->title, copy.major, copy.minor));
  if (as_sought && s->which == HK_CUDA_NVRTC) {
    hk_strings_take(toolchain_info->lines,
                    hk_format("%c%d", INFO_VERSION, copy.major * 1000 + copy.minor * 10));
    hk_toolchain_info_add(toolchain_info, INFO_PATH, copy.files[0].path);
    hk_toolchain_info_add(toolchain_info, INFO_REAL_PATH, copy.files[0].real_path);
  }
  for (size_t i = 0; i < copy.file_count; i++) {
    const hk_cuda_file *file = &copy.files[i];
    hk_status status = hk_toolchain_info_identify(toolchain_info, t->labels[i],
                                                  as_sought ? file->path : file->real_path);
    if (status)
      return status;
  }
  return is_unchanged(&copy) ? hk_toolchain_info_status(toolchain_info)
                             : hk_fail(HK_ERROR_STALE, REPLACED, t->title);
}

static hk_status probe_loaded(void *user, hk_strings *out_info, hk_strings *out_watched) {
  const search *s = user;
  return identify(s, false, &(hk_toolchain_info){s->toolchains, out_info, out_watched});
}

/* Makes the answer expire when a candidate appears, changes or goes. The loader seeks a bare name
 * in its cache, and failing that in the system's folders. */
static hk_status watch_candidate(const char *name, bool was_found,
                                 hk_toolchain_info *toolchain_info) {
  if (strchr(name, '/')) {
    hk_toolchain_info_watch(toolchain_info, name);
    return HK_OK;
  }
  hk_toolchain_info_watch(toolchain_info, "/etc/ld.so.cache");
  hk_strings folders = {0};
  hk_status status = was_found ? HK_OK : hk_cuda_system_folders(&folders);
  for (size_t i = 0; i < folders.count; i++)
    hk_toolchain_info_watch_absent(toolchain_info, folders.items[i], name);
  hk_strings_free(&folders);
  return status;
}

/* Loads the tool if it is there, and watches each place that its search looked at. */
static hk_status watch_search(hk_cuda_tool which, hk_cuda_choice *choice,
                              hk_toolchain_info *toolchain_info) {
  const hk_nvrtc *nvrtc = which == HK_CUDA_SOURCE_LINKER ? hk_nvrtc_loaded(choice) : NULL;
  hk_status status = which == HK_CUDA_NVRTC
                         ? hk_nvrtc_open(choice, &nvrtc)
                         : hk_linker_open(choice, nvrtc, &(const hk_linker *){NULL});
  if (status && status != HK_ERROR_UNAVAILABLE)
    return status;
  const installed copy = find_loaded(which, choice);
  hk_strings candidates = {0};
  status = which == HK_CUDA_NVRTC ? hk_nvrtc_candidates(choice, &candidates)
                                  : hk_linker_candidates(choice, nvrtc, &candidates);
  size_t tried = copy.files ? copy.candidates_tried : candidates.count;
  for (size_t i = 0; i < tried && i < candidates.count && !status; i++)
    status = watch_candidate(candidates.items[i], copy.files && i + 1 == tried, toolchain_info);
  hk_strings_free(&candidates);
  if (copy.files)
    hk_toolchain_info_watch(toolchain_info, copy.files[0].path);
  /* Builtins beside the library are preferred to those that the loader finds. */
  if (copy.file_count > 1) {
    const char *home = copy.files[0].path;
    char *path = hk_format("%.*s" HK_NVRTC_BUILTINS, (int)(hk_base_name(home) - home), home,
                           copy.major, copy.minor);
    if (path)
      hk_toolchain_info_watch(toolchain_info, path);
    toolchain_info->watched->failed |= !path;
    free(path);
  }
  return status;
}

static hk_status probe_search(void *user, hk_strings *out_info, hk_strings *out_watched) {
  const search *s = user;
  hk_toolchain_info toolchain_info = {s->toolchains, out_info, out_watched};
  hk_status status = s->which == HK_CUDA_SOURCE_LINKER
                         ? watch_search(HK_CUDA_NVRTC, s->choice, &toolchain_info)
                         : HK_OK;
  if (!status)
    status = watch_search(s->which, s->choice, &toolchain_info);
  if (status)
    return status;
  return find_loaded(s->which, s->choice).files ? identify(s, true, &toolchain_info)
                                                : hk_toolchain_info_status(&toolchain_info);
}

/* ---- Questions ---- */

static void free_copy(hk_strings *copy) {
  hk_strings_free(copy);
  free(copy);
}

/* Failing to remember costs only time. */
static void remember(const hk_strings *info, hk_strings *_Atomic *slot) {
  hk_strings *copy = calloc(1, sizeof *copy);
  if (!copy)
    return;
  hk_strings_add_all(copy, info);
  if (copy->failed)
    free_copy(copy);
  else
    (void)HK_PUBLISH_ONCE(slot, copy, free_copy);
}

/* The toolchain cache would only examine the same files again. So its first answer is kept in
 * memory, and stands for as long as the files are the ones that were loaded. */
static hk_status ask_loaded(search *s, const installed *copy, hk_toolchain_cache *toolchains,
                            hk_strings *out_info) {
  const tool *t = &tools[s->which];
  int64_t started = hk_stamp_clock();
  if (!is_unchanged(copy))
    return hk_fail(HK_ERROR_STALE, REPLACED, t->title);
  const hk_strings *known = atomic_load(&s->choice->answers[s->which]);
  if (known) {
    hk_strings_add_all(out_info, known);
    return HK_OK;
  }

  bool settled = true;
  hk_strings_take(&s->question, hk_format("%s files 1", t->topic));
  for (size_t i = 0; i < copy->file_count; i++) {
    hk_strings_add(&s->question, copy->files[i].real_path);
    settled &= hk_stamp_was_settled(&copy->files[i].stamp, started);
  }
  hk_status status = s->question.failed
                         ? hk_fail_memory()
                         : toolchains->ask(toolchains, &s->question, probe_loaded, s, out_info);
  if (!status && !out_info->failed && settled && is_unchanged(copy))
    remember(out_info, &s->choice->answers[s->which]);
  return status;
}

static hk_status form_search_question(search *s) {
  hk_strings *question = &s->question;
  hk_strings_take(question,
                  hk_format("%s search 3 for %d%s", tools[s->which].topic, s->choice->release,
                            s->choice->named ? s->choice->named : ""));
  hk_status status = hk_cuda_named_folders(question);
  if (status)
    return status;
  bool relative = false;
  for (size_t i = 1; i < question->count; i++)
    relative |= question->items[i][0] != '/';
  /* The variables may have changed since NVRTC was chosen. */
  const hk_nvrtc *nvrtc = s->which == HK_CUDA_SOURCE_LINKER ? hk_nvrtc_loaded(s->choice) : NULL;
  if (nvrtc)
    hk_strings_take(question, hk_format("beside %s", nvrtc->files[0].path));
  size_t before = question->count;
  dl_iterate_phdr(add_loaded_copy, s);
  for (size_t i = before; i < question->count; i++)
    relative |= !hk_starts_with(question->items[i], "loaded /");
  if (relative)
    hk_working_directory_add(question);
  return question->failed ? hk_fail_memory() : HK_OK;
}

static hk_status ask(search *s, hk_toolchain_cache *toolchains, hk_strings *out_info) {
  s->toolchains = toolchains;
  const installed copy = find_loaded(s->which, s->choice);
  if (copy.files) {
    hk_strings_free(&s->question);
    return ask_loaded(s, &copy, toolchains, out_info);
  }
  hk_status status = s->question.count ? HK_OK : form_search_question(s);
  return status ? status : toolchains->ask(toolchains, &s->question, probe_search, s, out_info);
}

static void read_installation(const hk_strings *info, hk_cuda_installation *out) {
  for (size_t i = 0; i < info->count; i++) {
    const char *line = info->items[i];
    if (*line == INFO_VERSION)
      out->version = (int)strtol(line + 1, NULL, 10);
    else if (*line == INFO_PATH || *line == INFO_REAL_PATH)
      snprintf(*line == INFO_PATH ? out->path : out->real_path, PATH_MAX, "%s", line + 1);
  }
}

/* With no store, a compile follows unless NVRTC is loaded already, so loading it wastes nothing. If
 * there is no NVRTC, that compile will say so. */
static hk_status load_for_installation(hk_cuda_choice *choice) {
  hk_failure *before = hk_failure_capture();
  hk_status status = hk_nvrtc_open(choice, &(const hk_nvrtc *){NULL});
  status = status == HK_ERROR_UNAVAILABLE ? HK_OK : status;
  hk_failure_settle(before, status);
  return status;
}

static hk_status add_tool(search *s, hk_toolchain_cache *toolchains, hk_inputs *inputs) {
  /* A process loads one copy for each hk_cuda_choice, and keeps it. */
  if (!toolchains->persistent) {
    hk_strings_take(&inputs->toolchain, hk_format("the %s of this process for need %d",
                                                  tools[s->which].title, s->choice->release));
    return hk_inputs_status(inputs);
  }
  hk_failure *before = hk_failure_capture();
  hk_strings info = {0};
  hk_status status = ask(s, toolchains, &info);
  if (!status && info.failed)
    status = hk_fail_memory();
  if (!status) {
    if (s->installation)
      read_installation(&info, s->installation);
    hk_info_select(&info, HK_INFO_IDENTITY, &inputs->toolchain);
  } else if (status != HK_ERROR_NO_MEMORY) {
    hk_strings_add(&inputs->toolchain, "unknown");
    status = hk_inputs_give_up(inputs, "%s", hk_last_error());
  }
  hk_strings_free(&info);
  hk_failure_settle(before, status);
  return status ? status : hk_inputs_status(inputs);
}

hk_status hk_cuda_identify(bool compiles, hk_cuda_linking links, hk_cuda_choice *choice,
                           hk_toolchain_cache *toolchains, hk_inputs *inputs,
                           hk_cuda_installation *out_nvrtc) {
  search searches[] = {
      {.which = HK_CUDA_NVRTC, .choice = choice, .installation = out_nvrtc},
      {.which = compiles ? HK_CUDA_SOURCE_LINKER : HK_CUDA_CODE_LINKER, .choice = choice}};
  if (out_nvrtc)
    out_nvrtc->version = 0;
  /* NVRTC's probe loads it, which would change the linker's question from the one that the next
   * process asks. So that question is formed first. */
  hk_status status = compiles && links && toolchains->persistent && !hk_nvrtc_loaded(choice)
                         ? form_search_question(&searches[1])
                         : HK_OK;
  for (size_t i = compiles ? 0 : 1; i < (links ? 2 : 1) && !status; i++) {
    size_t before = inputs->toolchain.count;
    status = add_tool(&searches[i], toolchains, inputs);
    if (!status && inputs->toolchain.count == before && (i == 0 || links == HK_CUDA_MUST_LINK)) {
      hk_strings_free(&inputs->toolchain);
      break;
    }
  }
  for (size_t i = 0; i < HK_LENGTH(searches); i++)
    hk_strings_free(&searches[i].question);
  if (!status && out_nvrtc && !toolchains->persistent)
    status = load_for_installation(choice);
  if (!status && out_nvrtc && hk_nvrtc_loaded(choice))
    hk_cuda_installation_of(hk_nvrtc_loaded(choice), out_nvrtc);
  return status;
}
