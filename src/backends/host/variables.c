/* Whether a loaded library's variables have changed: its writable sections are compared with a copy
 * that was taken after its constructors ran. The symbol table only supplies names, so static
 * variables count too, and so do those of a stripped library. */
#include "backends/common/optional.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "backends/common/elf.h"
#include "backends/host/host.h"
#include "base/error.h"
#include "base/strings.h"

/* Comparing more than this would hold the lock for too long. */
#define MAX_QUICK_BYTES ((size_t)16 << 20)

typedef struct region {
  const unsigned char *memory;
  unsigned char *copy;
  size_t size;
} region;

typedef struct baseline {
  uintptr_t base; /* what the loader added to the file's addresses */
  size_t bytes;
  bool has_thread_locals;
  bool has_constructors; /* its variables may point at memory that they allocated */
  size_t count;
  region regions[]; /* followed by their copies */
} baseline;

/* The sections that are left out are written only by the loader. */
static bool holds_variables(const hk_elf *elf, const Elf64_Shdr *section) {
  if ((section->sh_flags & (SHF_ALLOC | SHF_WRITE)) != (SHF_ALLOC | SHF_WRITE) ||
      (section->sh_type != SHT_PROGBITS && section->sh_type != SHT_NOBITS) || !section->sh_size)
    return false;
  hk_section names = hk_elf_section(elf, elf->names_section);
  const char *name = hk_section_string(&names, section->sh_name);
  return !name || !strcmp(name, ".data") || !strcmp(name, ".bss") ||
         !hk_word_matches(name, ".got* .data.rel.ro* .relro_padding .eh_frame");
}

/* The C runtime's start files, and the counters and locks that instrumented code gets. */
static bool belongs_to_toolchain(const char *name) {
  return hk_word_matches(name, "__dso_handle __TMC_* completed.* __do_fini.* __do_init.* "
                               "__cpu_model __cpu_features2 __aarch64_* __gcov* __llvm_gcov* "
                               "__prof* __odr_asan* .gomp_*");
}

/* Whether the symbols show that the writable sections hold nothing of the source's. The start files
 * have a static variable of their own, so without it the local symbols have been stripped. */
static bool lacks_variables(const hk_elf *elf) {
  hk_section symbols = hk_elf_find_type(elf, SHT_SYMTAB), names = hk_elf_section(elf, symbols.link);
  bool has_locals = false;
  Elf64_Sym symbol;
  Elf64_Shdr section;
  for (size_t i = 0; hk_section_get(&symbols, i, sizeof symbol, &symbol); i++) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_SECTION ||
        !hk_elf_section_header(elf, symbol.st_shndx, &section) || !holds_variables(elf, &section))
      continue;
    const char *name = hk_section_string(&names, symbol.st_name);
    if (!name || !*name || *name == '$')
      continue;
    if (!belongs_to_toolchain(name))
      return false;
    has_locals |= hk_word_matches(name, "completed.* __do_fini.*");
  }
  return has_locals;
}

/* The first offset from `at` on where the memory differs from its copy, or the region's size if
 * there is none. A sanitized kernel has poisoned bytes between its variables, so memcmp cannot be
 * used. */
__attribute__((no_sanitize("address", "thread"))) static size_t next_difference(const region *r,
                                                                                size_t at) {
  typedef uint64_t __attribute__((may_alias, aligned(1))) word;
  while (at + sizeof(word) <= r->size &&
         *(const volatile word *)(r->memory + at) == *(const word *)(r->copy + at))
    at += sizeof(word);
  while (at < r->size && ((const volatile unsigned char *)r->memory)[at] == r->copy[at])
    at++;
  return at;
}

/* The copy begins as zeros, so the pages of a large array of zeros are never written. */
__attribute__((no_sanitize("address", "thread"))) static void take_copy(const region *r) {
  for (size_t at = 0; (at = next_difference(r, at)) < r->size; at++)
    r->copy[at] = r->memory[at];
}

/* Counts the regions and their bytes in `out`. If `copies` is not NULL, also fills in the regions
 * and copies their memory there. */
static void list_regions(const hk_elf *elf, unsigned char *copies, baseline *out) {
  Elf64_Shdr section;
  for (size_t i = 1; hk_elf_section_header(elf, i, &section); i++) {
    /* The start files have one constructor of their own. */
    out->has_constructors |= section.sh_type == SHT_INIT_ARRAY && section.sh_size > sizeof(void *);
    if (!holds_variables(elf, &section))
      continue;
    if (section.sh_flags & SHF_TLS) {
      out->has_thread_locals = true;
      continue;
    }
    if (copies) {
      out->regions[out->count] = (region){(const unsigned char *)(out->base + section.sh_addr),
                                          copies + out->bytes, section.sh_size};
      if (section.sh_type != SHT_NOBITS || out->has_constructors)
        take_copy(&out->regions[out->count]);
    }
    out->count++;
    out->bytes += section.sh_size;
  }
}

static hk_status record(const hk_loaded *loaded, void **out_baseline) {
  *out_baseline = NULL;
  hk_elf elf;
  if (!hk_elf_open(&loaded->build->code, ET_DYN, &elf) || lacks_variables(&elf))
    return HK_OK;
  struct link_map *map;
  if (dlinfo(loaded->module, RTLD_DI_LINKMAP, &map) != 0)
    return hk_fail(HK_ERROR_UNAVAILABLE, "the dynamic loader does not tell where the kernel lies");
  baseline sizes = {0};
  list_regions(&elf, NULL, &sizes);
  baseline *first = calloc(1, sizeof *first + sizes.count * sizeof(region) + sizes.bytes);
  if (!first)
    return hk_fail_memory();
  first->base = map->l_addr;
  first->has_constructors = sizes.has_constructors;
  list_regions(&elf, (unsigned char *)&first->regions[sizes.count], first);
  *out_baseline = first;
  return HK_OK;
}

static bool is_pristine(const void *block) {
  const baseline *first = block;
  if (first->has_thread_locals || first->has_constructors || first->bytes > MAX_QUICK_BYTES)
    return false;
  for (size_t i = 0; i < first->count; i++)
    if (next_difference(&first->regions[i], 0) < first->regions[i].size)
      return false;
  return true;
}

/* The name of the variable at an address of the file, or NULL. `out_rest` is the number of its
 * bytes from there on. */
static const char *name_at(const hk_elf *elf, uintptr_t address, size_t *out_rest) {
  hk_section symbols = hk_elf_find_type(elf, SHT_SYMTAB);
  if (!symbols.size)
    symbols = hk_elf_find_type(elf, SHT_DYNSYM);
  hk_section names = hk_elf_section(elf, symbols.link);
  Elf64_Sym symbol;
  for (size_t i = 0; hk_section_get(&symbols, i, sizeof symbol, &symbol); i++) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && address - symbol.st_value < symbol.st_size) {
      *out_rest = symbol.st_value + symbol.st_size - address;
      return hk_section_string(&names, symbol.st_name);
    }
  }
  return NULL;
}

static bool find_change_in(const hk_elf *elf, const baseline *first, const region *r,
                           hk_text *out_change) {
  for (size_t at = 0, rest = 0; (at = next_difference(r, at)) < r->size; at += rest) {
    const char *name = name_at(elf, (uintptr_t)r->memory + at - first->base, &rest);
    if (name && belongs_to_toolchain(name))
      continue;
    if (name)
      hk_text_printf(out_change, "the variable '%.200s' has changed since it was loaded", name);
    else
      hk_text_puts(out_change, "a static variable has changed since it was loaded");
    return true;
  }
  return false;
}

static hk_status find_change(const hk_loaded *loaded, const void *block, hk_text *out_change) {
  const baseline *first = block;
  hk_elf elf;
  (void)hk_elf_open(&loaded->build->code, ET_DYN, &elf); /* as it did for the baseline */
  for (size_t i = 0; i < first->count; i++)
    if (find_change_in(&elf, first, &first->regions[i], out_change))
      return HK_OK;
  if (first->has_thread_locals)
    hk_text_puts(out_change, "it has thread-local variables, which any thread may have changed");
  return HK_OK;
}

const hk_state_ops hk_host_state = {record, is_pristine, find_change};
