#include "backends/common/elf.h"

#include <string.h>

static bool fits(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

static bool has_bytes(const Elf64_Shdr *section) {
  return section->sh_type != SHT_NULL && section->sh_type != SHT_NOBITS;
}

const char *hk_elf_parse(const char *bytes, size_t size, hk_elf *out) {
  *out = (hk_elf){.bytes = bytes, .size = size};
  Elf64_Ehdr *header = &out->header;
  if (size < sizeof *header)
    return "it ends inside its header";
  memcpy(header, bytes, sizeof *header);
  if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_ident[EI_DATA] != ELFDATA2LSB)
    return "it is not a 64-bit little-endian ELF file";
  Elf64_Shdr first;
  if (header->e_shentsize != sizeof first ||
      (header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)))
    return "its tables have entries of the wrong size";
  if (!fits(header->e_shoff, sizeof first, size))
    return "its section table lies past its end";

  /* Numbers too large for the file's header are kept in the first section's header. */
  memcpy(&first, bytes + header->e_shoff, sizeof first);
  size_t count = header->e_shnum ? header->e_shnum : first.sh_size;
  if (count > (size - header->e_shoff) / sizeof first)
    return "its section table runs past its end";
  out->section_count = count;
  out->names_section = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;
  return out->names_section < count ? NULL : "its sections have no names";
}

bool hk_elf_open(const hk_text *file, unsigned type, hk_elf *out) {
  if (hk_elf_parse(file->data, file->size, out) || out->header.e_type != type)
    return false;
  Elf64_Shdr section;
  for (size_t i = 0; hk_elf_section_header(out, i, &section); i++)
    if (has_bytes(&section) && !fits(section.sh_offset, section.sh_size, out->size))
      return false;
  return hk_elf_section(out, out->names_section).type == SHT_STRTAB;
}

hk_section hk_elf_section(const hk_elf *elf, size_t index) {
  Elf64_Shdr header;
  if (!hk_elf_section_header(elf, index, &header) || !has_bytes(&header) ||
      !fits(header.sh_offset, header.sh_size, elf->size))
    return (hk_section){.bytes = ""};
  return (hk_section){.bytes = elf->bytes + header.sh_offset,
                      .size = header.sh_size,
                      .index = index,
                      .link = header.sh_link,
                      .info = header.sh_info,
                      .name = header.sh_name,
                      .type = header.sh_type,
                      .compressed = header.sh_flags & SHF_COMPRESSED};
}

hk_section hk_elf_find(const hk_elf *elf, const char *name) {
  hk_section names = hk_elf_section(elf, elf->names_section);
  size_t size = strlen(name) + 1;
  Elf64_Shdr header;
  for (size_t i = 1; hk_elf_section_header(elf, i, &header); i++)
    if (fits(header.sh_name, size, names.size) && !memcmp(names.bytes + header.sh_name, name, size))
      return hk_elf_section(elf, i);
  return (hk_section){.bytes = ""};
}

hk_section hk_elf_find_type(const hk_elf *elf, uint32_t type) {
  Elf64_Shdr header;
  for (size_t i = 1; hk_elf_section_header(elf, i, &header); i++)
    if (header.sh_type == type)
      return hk_elf_section(elf, i);
  return (hk_section){.bytes = ""};
}

const char *hk_elf_next_dynamic(const hk_elf *elf, int64_t tag, size_t *index) {
  hk_section dynamic = hk_elf_find_type(elf, SHT_DYNAMIC),
             names = hk_elf_section(elf, dynamic.link);
  Elf64_Dyn item;
  while (hk_section_get(&dynamic, (*index)++, sizeof item, &item) && item.d_tag)
    if (item.d_tag == tag)
      return hk_section_string(&names, item.d_un.d_val);
  return NULL;
}

/* 0 for the kinds that debug sections use only for thread-local addresses, which nobody reads. */
static size_t relocation_width(unsigned machine, uint32_t type) {
  if (machine == EM_X86_64)
    return type == R_X86_64_32 ? 4 : type == R_X86_64_64 ? 8 : 0;
  return type == R_AARCH64_ABS32 ? 4 : type == R_AARCH64_ABS64 ? 8 : 0;
}

static bool apply_relocations(const hk_elf *elf, const hk_section *table, char *copy, size_t size) {
  hk_section symbols = hk_elf_section(elf, table->link);
  Elf64_Rela relocation;
  for (size_t i = 0; hk_section_get(table, i, sizeof relocation, &relocation); i++) {
    size_t width = relocation_width(elf->header.e_machine, ELF64_R_TYPE(relocation.r_info));
    Elf64_Sym symbol;
    if (!fits(relocation.r_offset, width, size) ||
        !hk_section_get(&symbols, ELF64_R_SYM(relocation.r_info), sizeof symbol, &symbol))
      return false;
    uint64_t value = symbol.st_value + (uint64_t)relocation.r_addend;
    memcpy(copy + relocation.r_offset, &value, width);
  }
  return true;
}

bool hk_elf_relocate(const hk_elf *elf, const hk_section *section, char *copy) {
  if (elf->header.e_machine != EM_X86_64 && elf->header.e_machine != EM_AARCH64)
    return false;
  for (size_t i = 1; i < elf->section_count; i++) {
    hk_section table = hk_elf_section(elf, i);
    if (table.type == SHT_RELA && table.info == section->index)
      return apply_relocations(elf, &table, copy, section->size);
  }
  return false;
}

const char *hk_section_string(const hk_section *strings, size_t offset) {
  if (offset >= strings->size || !memchr(strings->bytes + offset, '\0', strings->size - offset))
    return NULL;
  return strings->bytes + offset;
}
