#include "symbols.h"

#include <stdlib.h>

#if __has_include(<elfutils/libdwfl.h>)

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/escape.h"

/* clang-format off */
#define LIBDW_FUNCTIONS(X)                                                                         \
  X(dwfl_begin) X(dwfl_end) X(dwfl_report_elf) X(dwfl_report_end) X(dwfl_build_id_find_debuginfo)  \
  X(dwfl_module_addrinfo) X(dwfl_module_nextcu) X(dwarf_haspc) X(dwarf_child) X(dwarf_siblingof)   \
  X(dwarf_tag) X(dwarf_attr_integrate) X(dwarf_formstring) X(dwarf_formudata) X(dwarf_getsrc_die)  \
  X(dwarf_linesrc) X(dwarf_lineno) X(dwarf_getsrcfiles) X(dwarf_filesrc)
/* clang-format on */

/* A function with debug information, and its compilation unit. */
typedef struct subprogram {
  Dwarf_Die die, unit;
  Dwarf_Addr bias;
} subprogram;

typedef struct module {
  struct module *next;
  const hk_bench_object *object;
  Dwfl *session;
  Dwfl_Module *handle; /* NULL if the file cannot be read */
  subprogram *known;   /* those found so far, because a search reads a whole unit */
  size_t known_count;
} module;

struct hk_bench_symbols {
#define MEMBER(name) __typeof__(name) *(name);
  LIBDW_FUNCTIONS(MEMBER)
  bool has_libdw, has_tried, failed;
  char *(*demangle)(const char *, char *, size_t *, int *);
  Dwfl_Callbacks callbacks;
  module *modules;
  json_t *strings; /* from raw text to what a frame shows */
};

/* Neither library is ever unloaded: both leave state in their threads. */
static void load_libdw(hk_bench_symbols *self) {
  /* A static program has no loader, and libdw would crash on a second copy of the C library. */
  void *library = getauxval(AT_BASE) ? dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL) : NULL;
  self->has_tried = true;
  self->has_libdw = library != NULL;
#define LOAD(name) self->has_libdw = self->has_libdw && (self->name = dlsym(library, #name));
  LIBDW_FUNCTIONS(LOAD)
  /* Unlike libdw's standard search, this one never asks a debuginfod server. */
  self->callbacks.find_debuginfo = self->dwfl_build_id_find_debuginfo;
}

static char *demangled(hk_bench_symbols *self, const char *name) {
  if (!self->demangle)
    self->demangle = dlsym(RTLD_DEFAULT, "__cxa_demangle");
  void *library = self->demangle ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
  if (library)
    self->demangle = dlsym(library, "__cxa_demangle");
  int status = 0;
  return self->demangle ? self->demangle(name, NULL, NULL, &status) : NULL;
}

/* ---- Text ---- */

static void shorten_strings(char *name) {
  static const char longer[] =
      "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
  static const char shorter[] = "std::string";
  for (char *at; (at = strstr(name, longer));) {
    const char *rest = at + strlen(longer);
    memmove(mempcpy(at, shorter, strlen(shorter)), rest, strlen(rest) + 1);
  }
}

static const char *keep(hk_bench_symbols *self, const char *raw, const char *shown) {
  char *valid = hk_utf8_escape_invalid(shown);
  self->failed |= !valid || json_object_set_new_nocheck(self->strings, raw, json_string(valid));
  free(valid);
  return json_string_value(json_object_get(self->strings, raw));
}

/* A suffix such as .isra.0, .cold or @GLIBC_2.34 is dropped, so that builds agree on names. */
static const char *function_text(hk_bench_symbols *self, const char *raw) {
  const char *text = json_string_value(json_object_get(self->strings, raw));
  if (text)
    return text;
  char *bare = strndup(raw, *raw == '.' || strchr(raw, '<') ? strlen(raw) : strcspn(raw, ".@"));
  char *readable = bare && strncmp(bare, "_Z", 2) == 0 ? demangled(self, bare) : NULL;
  if (readable)
    shorten_strings(readable);
  self->failed |= !bare;
  text = bare ? keep(self, raw, readable ? readable : bare) : NULL;
  free(readable);
  free(bare);
  return text;
}

static const char *after_prefix(const char *text, const char *prefix) {
  return prefix && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static const char *string_of(const hk_bench_symbols *self, Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  return self->dwarf_formstring(self->dwarf_attr_integrate(die, name, &attribute));
}

/* A path is given from the compiler's directory, or else by its last part, so that a result does
 * not depend on where the checkout is. */
static void set_source(hk_bench_symbols *self, Dwarf_Die *unit, const char *path, int line,
                       hk_bench_frame *frame) {
  if (!path)
    return;
  frame->is_system |= after_prefix(path, "/usr/include/") || after_prefix(path, "/usr/lib/") ||
                      strstr(path, "/include/c++/");
  const char *inside = after_prefix(path, string_of(self, unit, DW_AT_comp_dir));
  if (inside && *inside == '/')
    path = inside + 1;
  else if ((*path == '/' || *path == '.') && strchr(path, '/'))
    path = strrchr(path, '/') + 1;
  if (line <= 0)
    return;
  char text[512];
  snprintf(text, sizeof text, "%.480s:%d", path, line);
  frame->source = json_string_value(json_object_get(self->strings, text));
  if (!frame->source)
    frame->source = keep(self, text, text);
}

static void add_frame(hk_bench_symbols *self, const char *raw, hk_bench_location *out) {
  static const char *const standard[] = {"_ZSt", "_ZNSt", "_ZNKSt", "_ZNSa", "_ZN9__gnu_cxx"};
  hk_bench_frame *frame = &out->frames[out->count++];
  *frame = (hk_bench_frame){.function = function_text(self, raw)};
  for (size_t i = 0; i < sizeof standard / sizeof *standard; i++)
    frame->is_system |= after_prefix(raw, standard[i]) != NULL;
}

/* ---- Debug information ---- */

/* Finds an entry with this tag that holds the address, among all beneath `parent`. */
static bool find_entry(const hk_bench_symbols *self, Dwarf_Die *parent, int tag, Dwarf_Addr address,
                       Dwarf_Die *out) {
  Dwarf_Die die;
  for (int end = self->dwarf_child(parent, &die); !end; end = self->dwarf_siblingof(&die, &die)) {
    if (self->dwarf_tag(&die) == tag && self->dwarf_haspc(&die, address) > 0) {
      *out = die;
      return true;
    }
    if (self->dwarf_tag(&die) != DW_TAG_inlined_subroutine &&
        find_entry(self, &die, tag, address, out))
      return true;
  }
  return false;
}

/* Each unit is asked, because clang writes no index of addresses. */
static bool find_subprogram(hk_bench_symbols *self, module *m, uintptr_t address, subprogram *out) {
  for (size_t i = m->known_count; i-- > 0;)
    if (self->dwarf_haspc(&m->known[i].die, address - m->known[i].bias) > 0) {
      *out = m->known[i];
      return true;
    }
  for (Dwarf_Die *unit = NULL; (unit = self->dwfl_module_nextcu(m->handle, unit, &out->bias));) {
    if (self->dwarf_haspc(unit, address - out->bias) <= 0 ||
        !find_entry(self, unit, DW_TAG_subprogram, address - out->bias, &out->die))
      continue;
    out->unit = *unit;
    subprogram *known = reallocarray(m->known, m->known_count + 1, sizeof *known);
    if (known) {
      m->known = known;
      known[m->known_count++] = *out;
    }
    return true;
  }
  return false;
}

static const char *raw_name(const hk_bench_symbols *self, Dwarf_Die *die) {
  const char *mangled = string_of(self, die, DW_AT_linkage_name);
  return mangled && after_prefix(mangled, "_Z") ? mangled : string_of(self, die, DW_AT_name);
}

static void set_call_site(hk_bench_symbols *self, Dwarf_Die *unit, Dwarf_Die *inlined,
                          hk_bench_frame *caller) {
  Dwarf_Attribute attribute;
  Dwarf_Word file = 0, line = 0;
  Dwarf_Files *files = NULL;
  if (!self->dwarf_formudata(self->dwarf_attr_integrate(inlined, DW_AT_call_file, &attribute),
                             &file) &&
      !self->dwarf_formudata(self->dwarf_attr_integrate(inlined, DW_AT_call_line, &attribute),
                             &line) &&
      !self->dwarf_getsrcfiles(unit, &files, NULL))
    set_source(self, unit, self->dwarf_filesrc(files, file, NULL, NULL), (int)line, caller);
}

static void add_inlined(hk_bench_symbols *self, subprogram *function, Dwarf_Addr address,
                        hk_bench_location *out) {
  for (Dwarf_Die scope = function->die;
       find_entry(self, &scope, DW_TAG_inlined_subroutine, address, &scope);) {
    set_call_site(self, &function->unit, &scope, &out->frames[out->count - 1]);
    const char *name = raw_name(self, &scope);
    if (!name || out->count == HK_MAX_INLINED)
      return;
    add_frame(self, name, out);
  }
  Dwarf_Line *line = self->dwarf_getsrc_die(&function->unit, address);
  int number = 0;
  if (line && self->dwarf_lineno(line, &number) == 0)
    set_source(self, &function->unit, self->dwarf_linesrc(line, NULL, NULL), number,
               &out->frames[out->count - 1]);
}

/* ---- Objects ---- */

static module *module_of(hk_bench_symbols *self, const hk_bench_object *object) {
  for (module *m = self->modules; m; m = m->next)
    if (m->object->bias == object->bias && m->object->inode == object->inode &&
        m->object->device == object->device)
      return m;
  module *m = calloc(1, sizeof *m);
  self->failed |= !m;
  if (!m)
    return NULL;
  *m = (module){.next = self->modules, .object = object};
  self->modules = m;
  struct stat file;
  if (stat(object->path, &file) == 0 && file.st_dev == object->device &&
      file.st_ino == object->inode)
    m->session = self->dwfl_begin(&self->callbacks);
  if (m->session) {
    m->handle =
        self->dwfl_report_elf(m->session, object->name, object->path, -1, object->bias, true);
    self->dwfl_report_end(m->session, NULL, NULL);
  }
  return m;
}

bool hk_bench_symbols_locate(hk_bench_symbols *self, const hk_bench_object *object,
                             uintptr_t address, hk_bench_location *out) {
  out->count = 0;
  if (!self->has_tried)
    load_libdw(self);
  module *m = self->has_libdw && object->path ? module_of(self, object) : NULL;
  if (!m || !m->handle)
    return !self->failed;

  GElf_Off offset = 0;
  GElf_Sym entry;
  const char *symbol =
      self->dwfl_module_addrinfo(m->handle, address, &offset, &entry, NULL, NULL, NULL);
  if (symbol && offset >= entry.st_size)
    symbol = NULL;
  /* The debug information's name is the same whether or not the function is inlined. The symbol is
   * better where that name is an internal one, such as __libc_free, or that of a lambda. */
  subprogram function;
  bool has_debug = find_subprogram(self, m, address, &function);
  const char *name = has_debug ? raw_name(self, &function.die) : NULL;
  if (symbol &&
      (!name || (*name == '_' && !after_prefix(name, "_Z")) || after_prefix(name, "operator()")))
    name = symbol;
  if (name)
    add_frame(self, name, out);
  if (name && has_debug)
    add_inlined(self, &function, address - function.bias, out);
  return !self->failed;
}

hk_bench_symbols *hk_bench_symbols_create(void) {
  hk_bench_symbols *self = calloc(1, sizeof *self);
  if (self)
    self->strings = json_object();
  if (self && self->strings)
    return self;
  free(self);
  return NULL;
}

void hk_bench_symbols_destroy(hk_bench_symbols *self) {
  if (!self)
    return;
  for (module *m = self->modules, *next; m; m = next) {
    next = m->next;
    if (m->session)
      self->dwfl_end(m->session);
    free(m->known);
    free(m);
  }
  json_decref(self->strings);
  free(self);
}

#else /* A build without libdw's headers names no function. */

hk_bench_symbols *hk_bench_symbols_create(void) {
  return malloc(1);
}

void hk_bench_symbols_destroy(hk_bench_symbols *self) {
  free(self);
}

bool hk_bench_symbols_locate(hk_bench_symbols *self, const hk_bench_object *object,
                             uintptr_t address, hk_bench_location *out) {
  (void)self;
  (void)object;
  (void)address;
  out->count = 0;
  return true;
}

#endif
