/* The functions and types in an object file's DWARF 4 debug information. */
#ifndef HK_BACKENDS_HOST_DWARF_H
#define HK_BACKENDS_HOST_DWARF_H

#include <hkcache/hk.h>

#include "backends/common/elf.h"
#include "backends/common/signature.h"

enum {
  HK_TAG_ARRAY = 0x01,
  HK_TAG_ENUM = 0x04,
  HK_TAG_PARAMETER = 0x05,
  HK_TAG_MEMBER = 0x0d,
  HK_TAG_POINTER = 0x0f,
  HK_TAG_STRUCT = 0x13,
  HK_TAG_FUNCTION_TYPE = 0x15,
  HK_TAG_TYPEDEF = 0x16,
  HK_TAG_UNION = 0x17,
  HK_TAG_ELLIPSIS = 0x18,
  HK_TAG_SUBRANGE = 0x21,
  HK_TAG_BASE = 0x24,
  HK_TAG_CONST = 0x26,
  HK_TAG_FUNCTION = 0x2e,
  HK_TAG_VOLATILE = 0x35,
  HK_TAG_RESTRICT = 0x37,
  HK_TAG_ATOMIC = 0x47
};

enum {
  HK_ENCODING_BOOLEAN = 0x02,
  HK_ENCODING_COMPLEX = 0x03,
  HK_ENCODING_FLOAT = 0x04,
  HK_ENCODING_SIGNED = 0x05,
  HK_ENCODING_SIGNED_CHAR = 0x06,
  HK_ENCODING_UNSIGNED = 0x07,
  HK_ENCODING_UNSIGNED_CHAR = 0x08
};

/* A debugging information entry. The entries lie in one array, each followed by its descendants. */
typedef struct hk_die {
  const char *name;          /* or NULL */
  const struct hk_die *type; /* NULL is void */
  uint64_t size;             /* in bytes; for a subrange, in elements; 0 if unknown */
  uint64_t position;         /* of a member: the byte of its struct at which it begins */
  uint64_t offset, type_offset;
  uint32_t tag, encoding;
  uint32_t file;  /* the number of the file that declares it, from 1 */
  uint32_t depth; /* 1 at file scope; the array ends with an entry of depth 0 */
  bool is_declaration, is_prototyped, is_vector, is_bit_field;
} hk_die;

typedef struct hk_dwarf {
  hk_die *dies; /* the first is the compilation unit */
  size_t count;
  hk_text info; /* the relocated section */
} hk_dwarf;

/* Names point into the file and into `out`, which the caller frees even on failure. */
hk_status hk_dwarf_read(const hk_elf *elf, hk_dwarf *out);
void hk_dwarf_free(hk_dwarf *dwarf);

/* Appends a byte for each source file, in the order of hk_die.file: 1 if its path starts with
 * `prefix`, and otherwise 0. It stops where the table of files cannot be read. */
void hk_dwarf_match_files(const hk_elf *elf, const char *prefix, hk_text *out);

/* The child of `parent` with that tag that follows `after`; pass `parent` for the first. */
const hk_die *hk_die_next(const hk_die *parent, const hk_die *after, uint32_t tag);

/* ---- C types in debug information: what they are, and how to print them. NULL is void
 * throughout. */

/* The type under all typedefs and qualifiers. */
const hk_die *hk_type_resolve(const hk_die *type);
/* Fills everything but `type`, the printed name. The size is 0 if it is unknown, and so is a
 * struct's alignment. */
hk_param hk_type_describe(const hk_die *type);
/* Gives parameter `index`, which has that type, the layout of its value or of its pointee. */
hk_status hk_type_lay_out(const hk_die *type, hk_signature *signature, size_t index);

/* Prints the type as the source wrote it, for messages. */
void hk_type_print(const hk_die *type, hk_text *out);
/* Appends what a typedef stands for, as a comment, where its name hides a sign or a const. */
void hk_type_print_meaning(const hk_die *type, hk_text *out);
/* Prints a function's type with its typedefs expanded where possible, which is what the compiler
 * took it to mean. */
void hk_type_print_function(const hk_die *function, hk_text *out);
/* Prints, as valid C, a type in which an argument of `type` can be passed. False if there is no
 * name for one. */
bool hk_type_print_argument(const hk_die *type, hk_text *out);

#endif
