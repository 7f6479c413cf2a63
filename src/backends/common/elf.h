/* Reading the sections and symbols of a 64-bit ELF file in memory. Every access is bounds-checked,
 * and none needs the bytes to be aligned. */
#ifndef HK_BACKENDS_COMMON_ELF_H
#define HK_BACKENDS_COMMON_ELF_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/text.h"

typedef struct hk_elf {
  const char *bytes;
  size_t size;
  Elf64_Ehdr header;
  size_t section_count, names_section;
} hk_elf;

typedef struct hk_section {
  const char *bytes;
  size_t size;
  size_t index, link, info;
  uint32_t name, type;
  bool compressed;
} hk_section;

/* Reads the file's header and finds its section table. Returns NULL, or what is wrong, such as "it
 * ends inside its header". It does not check where the sections lie. */
const char *hk_elf_parse(const char *bytes, size_t size, hk_elf *out);
/* Parses `file`. False unless it has that type, such as ET_REL, and holds all its sections. */
bool hk_elf_open(const hk_text *file, unsigned type, hk_elf *out);
/* Copies a section's header as it stands. False if `index` is past the last section. */
static inline bool hk_elf_section_header(const hk_elf *elf, size_t index, Elf64_Shdr *out) {
  if (index >= elf->section_count)
    return false;
  memcpy(out, elf->bytes + elf->header.e_shoff + index * sizeof *out, sizeof *out);
  return true;
}
/* These three give an empty section if there is no such section, or the file lacks its bytes. */
hk_section hk_elf_section(const hk_elf *elf, size_t index);
hk_section hk_elf_find(const hk_elf *elf, const char *name);
hk_section hk_elf_find_type(const hk_elf *elf, uint32_t type);
/* The string of the next dynamic entry with that tag, such as DT_NEEDED, or NULL. `*index` starts
 * at 0, and is moved on. */
const char *hk_elf_next_dynamic(const hk_elf *elf, int64_t tag, size_t *index);
/* Applies the relocations of a debug section to `copy`, which holds its bytes. */
bool hk_elf_relocate(const hk_elf *elf, const hk_section *section, char *copy);

/* Copies element `index` of a table; false past its end. */
static inline bool hk_section_get(const hk_section *table, size_t index, size_t size, void *out) {
  if (index >= table->size / size)
    return false;
  memcpy(out, table->bytes + index * size, size);
  return true;
}
/* NULL unless a whole string starts at `offset`. */
const char *hk_section_string(const hk_section *strings, size_t offset);

#endif
