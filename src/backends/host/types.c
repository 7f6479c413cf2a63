/* Describing, laying out and printing the C types in debug information. */
#include "backends/host/dwarf.h"

#include <string.h>

#include "backends/common/layout.h"
#include "base/strings.h"

/* Bounds the work on one type, since damaged information may hold a cycle. */
enum { MAX_STEPS = 4096 };

typedef struct printer {
  bool expand_typedefs;
  int steps;
} printer;

static const char *qualifier_of(const hk_die *type) {
  switch (type->tag) {
  case HK_TAG_CONST:
    return "const ";
  case HK_TAG_VOLATILE:
    return "volatile ";
  case HK_TAG_RESTRICT:
    return "__restrict ";
  case HK_TAG_ATOMIC:
    return "_Atomic ";
  default:
    return NULL;
  }
}

static const hk_die *strip(const hk_die *type, bool typedefs_too) {
  for (int step = 0; type && step < MAX_STEPS; step++, type = type->type)
    if (!qualifier_of(type) && !(typedefs_too && type->tag == HK_TAG_TYPEDEF))
      break;
  return type;
}

const hk_die *hk_type_resolve(const hk_die *type) {
  return strip(type, true);
}

/* ---- Describing ---- */

/* Only the name tells the formats of one size apart. */
static hk_kind float_kind(const hk_die *base) {
  const char *name = base->name ? base->name : "";
  return strstr(name, "bf16")      ? HK_KIND_BFLOAT16
         : strstr(name, "loat128") ? HK_KIND_FLOAT128
                                   : HK_KIND_FLOAT;
}

static hk_kind kind_of(const hk_die *resolved) {
  if (resolved->tag == HK_TAG_POINTER)
    return HK_KIND_POINTER;
  if (resolved->tag == HK_TAG_ENUM)
    return HK_KIND_INTEGER;
  if (resolved->tag != HK_TAG_BASE)
    return HK_KIND_STRUCT;
  switch (resolved->encoding) {
  case HK_ENCODING_BOOLEAN:
  case HK_ENCODING_SIGNED:
  case HK_ENCODING_SIGNED_CHAR:
  case HK_ENCODING_UNSIGNED:
  case HK_ENCODING_UNSIGNED_CHAR:
    return HK_KIND_INTEGER;
  case HK_ENCODING_FLOAT:
    return float_kind(resolved);
  default:
    return HK_KIND_STRUCT;
  }
}

/* The number of elements in all dimensions together, or 0 if a dimension is unknown. */
static uint64_t element_count(const hk_die *array) {
  uint64_t count = 1;
  for (const hk_die *range = array; (range = hk_die_next(array, range, HK_TAG_SUBRANGE));)
    count = (count | range->size) > UINT32_MAX ? 0 : count * range->size;
  return count;
}

static uint32_t size_of(const hk_die *resolved) {
  uint64_t count = 1;
  for (int step = 0; resolved && !resolved->size && resolved->tag == HK_TAG_ARRAY; step++) {
    uint64_t length = element_count(resolved);
    count = (count | length) > UINT32_MAX || step == MAX_STEPS ? 0 : count * length;
    resolved = count ? hk_type_resolve(resolved->type) : NULL;
  }
  if (!resolved)
    return 0;
  uint64_t size =
      !resolved->size && resolved->tag == HK_TAG_POINTER ? sizeof(void *) : resolved->size;
  return (size | count) > UINT32_MAX || size * count > UINT32_MAX ? UINT32_MAX
                                                                  : (uint32_t)(size * count);
}

static uint32_t pointee_flags(const hk_die *pointee) {
  if (!pointee)
    return 0;
  hk_kind kind = kind_of(pointee);
  uint32_t size = size_of(pointee);
  return hk_kind_is_number(kind) && size && size <= UINT8_MAX ? HK_POINTEE(kind, size) : 0;
}

hk_param hk_type_describe(const hk_die *type) {
  const hk_die *resolved = hk_type_resolve(type);
  if (!resolved)
    return (hk_param){0};
  hk_param param = {.kind = kind_of(resolved), .size = size_of(resolved)};
  if (param.kind != HK_KIND_STRUCT)
    param.align = param.size;
  if (param.kind == HK_KIND_POINTER)
    param.flags = pointee_flags(hk_type_resolve(resolved->type));
  return param;
}

/* ---- Layouts ---- */

/* Past these limits, the rest of a type is described as unknown bytes. */
enum { MAX_NESTING = 64, MAX_MEMBERS_READ = 65536 };

typedef struct walk {
  int nesting, members_read;
} walk;

static void add_members(walk *w, const hk_die *type, uint64_t offset, hk_members *out);

/* A bit-field counts as the integer that holds it. In a packed struct that may reach past the end.
 */
static void add_bit_field(const hk_die *member, uint64_t room, uint64_t offset, hk_members *out) {
  uint64_t size = size_of(hk_type_resolve(member->type));
  if (!size || member->position >= room)
    return;
  uint64_t start = member->position - member->position % size;
  if (start + size <= room)
    hk_members_add(out, HK_KIND_INTEGER, size, offset + start, 1);
  else
    hk_members_add(out, HK_KIND_STRUCT, 1, offset + start, room - start);
}

static void add_array(walk *w, const hk_die *array, uint64_t offset, hk_members *out) {
  hk_members element = {0};
  add_members(w, array->type, 0, &element);
  hk_members_add_array(out, &element, size_of(hk_type_resolve(array->type)), offset,
                       element_count(array));
}

static void add_members(walk *w, const hk_die *type, uint64_t offset, hk_members *out) {
  if (!(type = hk_type_resolve(type)))
    return;
  uint32_t size = size_of(type);
  if (++w->nesting > MAX_NESTING || w->members_read >= MAX_MEMBERS_READ) {
    hk_members_add(out, HK_KIND_STRUCT, size, offset, 1);
  } else if (type->tag == HK_TAG_STRUCT || type->tag == HK_TAG_UNION) {
    for (const hk_die *m = type; (m = hk_die_next(type, m, HK_TAG_MEMBER)); w->members_read++) {
      if (m->is_bit_field)
        add_bit_field(m, size, offset, out);
      else
        add_members(w, m->type, offset + m->position, out);
    }
  } else if (type->tag == HK_TAG_ARRAY) {
    add_array(w, type, offset, out);
  } else if (type->tag == HK_TAG_BASE && type->encoding == HK_ENCODING_COMPLEX) {
    hk_members_add(out, float_kind(type), size / 2, offset, 2);
  } else {
    hk_members_add(out, kind_of(type), size, offset, 1);
  }
  w->nesting--;
}

hk_status hk_type_lay_out(const hk_die *type, hk_signature *signature, size_t index) {
  const hk_die *contents = hk_type_resolve(type);
  if (contents && contents->tag == HK_TAG_POINTER)
    contents = hk_type_resolve(contents->type);
  if (!contents || hk_kind_is_number(kind_of(contents)))
    return HK_OK;
  /* An array whose length is not known, as in `float (*rows)[n]`, stands for one element. */
  for (int step = 0;
       contents && contents->tag == HK_TAG_ARRAY && !size_of(contents) && step < MAX_NESTING;
       step++)
    contents = hk_type_resolve(contents->type);
  hk_members members = {0};
  add_members(&(walk){0}, contents, 0, &members);
  return hk_signature_take_layout(signature, index, &members, size_of(contents));
}

/* ---- Printing ---- */

static void print_type(printer *s, const hk_die *type, const char *innermost, hk_text *out);

static void print_name(const hk_die *type, hk_text *out) {
  if (!type) {
    hk_text_puts(out, "void");
  } else if (type->tag == HK_TAG_BASE && type->encoding == HK_ENCODING_COMPLEX) {
    /* The name in the debug information is not C, and from clang it is just "complex". */
    const char *part = type->size == 8 ? "float" : type->size == 16 ? "double" : "long double";
    hk_text_printf(out, "_Complex %s", part);
  } else {
    const char *keyword = type->tag == HK_TAG_STRUCT  ? "struct "
                          : type->tag == HK_TAG_UNION ? "union "
                          : type->tag == HK_TAG_ENUM  ? "enum "
                                                      : "";
    const char *unnamed = type->is_vector ? "vector" : "{...}";
    hk_text_printf(out, "%s%s", keyword, type->name ? type->name : unnamed);
  }
}

static void print_parameters(printer *s, const hk_die *function, hk_text *out) {
  const char *separator = "";
  hk_text_puts(out, "(");
  for (const hk_die *p = function; (p = hk_die_next(function, p, HK_TAG_PARAMETER));) {
    hk_text_puts(out, separator);
    print_type(s, strip(p->type, false), "", out);
    separator = ", ";
  }
  if (*separator && hk_die_next(function, function, HK_TAG_ELLIPSIS))
    hk_text_puts(out, ", ...");
  hk_text_puts(out, *separator || !function->is_prototyped ? ")" : "void)");
}

static void print_bounds(const hk_die *array, hk_text *out) {
  for (const hk_die *range = array; (range = hk_die_next(array, range, HK_TAG_SUBRANGE));) {
    if (range->size)
      hk_text_printf(out, "[%llu]", (unsigned long long)range->size);
    else
      hk_text_puts(out, "[]");
  }
}

static bool is_derived(const hk_die *type) {
  return type->tag == HK_TAG_POINTER || type->tag == HK_TAG_FUNCTION_TYPE ||
         (type->tag == HK_TAG_ARRAY && !type->is_vector);
}

/* An untagged struct or a vector can be written only through its typedef. */
static bool can_expand(const hk_die *alias) {
  const hk_die *target = strip(alias->type, false);
  for (int step = 0; target && is_derived(target) && step < MAX_STEPS; step++)
    target = strip(target->type, false);
  return !target || target->name;
}

/* Wraps the declarator in a pointer, array or function type. */
static void derive(printer *s, const hk_die *type, hk_text *qualifiers, hk_text *declarator) {
  const char *inner = hk_text_string(declarator);
  hk_text wrapped = {0};
  if (type->tag == HK_TAG_POINTER) {
    hk_text_printf(&wrapped, "*%s%s", hk_text_string(qualifiers), inner);
    hk_text_truncate(qualifiers, 0);
  } else {
    hk_text_printf(&wrapped, *inner == '*' ? "(%s)" : "%s", inner);
    if (type->tag == HK_TAG_ARRAY)
      print_bounds(type, &wrapped);
    else
      print_parameters(s, type, &wrapped);
  }
  wrapped.failed |= declarator->failed;
  hk_text_free(declarator);
  *declarator = wrapped;
}

/* C writes a type inside out, so the declarator grows while the chain is followed to a name. */
static void print_type(printer *s, const hk_die *type, const char *innermost, hk_text *out) {
  hk_text qualifiers = {0}, declarator = {0};
  hk_text_puts(&declarator, innermost);
  for (; type && s->steps++ < MAX_STEPS; type = type->type) {
    const char *qualifier = qualifier_of(type);
    if (qualifier) {
      if (!strstr(hk_text_string(&qualifiers), qualifier))
        hk_text_puts(&qualifiers, qualifier);
    } else if (is_derived(type)) {
      derive(s, type, &qualifiers, &declarator);
    } else if (type->tag != HK_TAG_TYPEDEF || !s->expand_typedefs || !can_expand(type)) {
      break;
    }
  }
  hk_text_puts(out, hk_text_string(&qualifiers));
  /* On x86-64 a va_list is an array of a struct whose tag no source can write. */
  if (s->expand_typedefs && type && type->name && strstr(type->name, "__va_list_tag"))
    hk_text_puts(out, "__typeof__(**(__builtin_va_list *)0)");
  else
    print_name(type, out);
  if (declarator.size)
    hk_text_printf(out, " %s", declarator.data);
  out->failed |= qualifiers.failed || declarator.failed;
  hk_text_free(&qualifiers);
  hk_text_free(&declarator);
}

void hk_type_print(const hk_die *type, hk_text *out) {
  print_type(&(printer){0}, strip(type, false), "", out);
}

/* Whether the type is a typedef of a pointer, or an integer or a pointer to one under a name of the
 * source's own. Its name then hides a sign or a const. */
static bool hides_meaning(const hk_die *type) {
  const hk_die *named = strip(type, false), *resolved = hk_type_resolve(type);
  if (named && named->tag == HK_TAG_POINTER) {
    named = strip(named->type, false);
    resolved = hk_type_resolve(named);
  }
  if (!named || !resolved || named->tag != HK_TAG_TYPEDEF || !named->name)
    return false;
  return resolved->tag == HK_TAG_POINTER ||
         (resolved->tag == HK_TAG_BASE && kind_of(resolved) == HK_KIND_INTEGER &&
          !hk_word_matches(named->name, "int8_t int16_t int32_t int64_t intptr_t ssize_t ptrdiff_t "
                                        "uint8_t uint16_t uint32_t uint64_t uintptr_t size_t"));
}

void hk_type_print_meaning(const hk_die *type, hk_text *out) {
  if (!hides_meaning(type))
    return;
  hk_text_puts(out, " /* ");
  print_type(&(printer){.expand_typedefs = true}, strip(type, false), "", out);
  hk_text_puts(out, " */");
}

void hk_type_print_function(const hk_die *function, hk_text *out) {
  printer s = {.expand_typedefs = true};
  hk_text parameters = {0};
  print_parameters(&s, function, &parameters);
  print_type(&s, function->type, hk_text_string(&parameters), out);
  out->failed |= parameters.failed;
  hk_text_free(&parameters);
}

/* Conversion to a parameter of the same width keeps every bit, whatever its signedness. */
static const char *integer_of_size(uint32_t size) {
  switch (size) {
  case 1:
    return "signed char";
  case 2:
    return "short";
  case 4:
    return "int";
  case 8:
    return "long";
  case 16:
    return "__int128";
  default:
    return NULL;
  }
}

bool hk_type_print_argument(const hk_die *type, hk_text *out) {
  hk_param param = hk_type_describe(type);
  const char *plain = param.kind == HK_KIND_POINTER   ? "void *"
                      : param.kind == HK_KIND_INTEGER ? integer_of_size(param.size)
                                                      : NULL;
  if (plain) {
    hk_text_puts(out, plain);
    return true;
  }
  const hk_die *named = strip(type, false);
  if (!named || !named->name || !param.size)
    return false;
  print_name(named, out);
  return true;
}
