/* Reading the signatures of entry points from the object file of a signature build. */
#include "backends/host/generate.h"

#include <stdlib.h>
#include <string.h>

#include "backends/host/dwarf.h"
#include "base/error.h"

/* A function for which the object has code. */
typedef struct function {
  const char *name;
  const hk_die *die; /* NULL if the debug information has no definition */
  bool is_external;
} function;

typedef struct object_file {
  hk_elf elf;
  hk_dwarf dwarf;
  function *functions; /* sorted by name */
  size_t count;
  bool passes_32_bytes, passes_64_bytes;
} object_file;

/* ---- The object's functions ---- */

static int compare_names(const void *left, const void *right) {
  return strcmp(((const function *)left)->name, ((const function *)right)->name);
}

static function *find_function(const object_file *o, const char *name) {
  return name ? bsearch(&(function){.name = name}, o->functions, o->count, sizeof(function),
                        compare_names)
              : NULL;
}

static bool defines_function(const Elf64_Sym *symbol) {
  unsigned type = ELF64_ST_TYPE(symbol->st_info);
  return symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC);
}

/* The caller frees `out->functions` even on failure. */
static hk_status read_symbols(const hk_text *bytes, object_file *out) {
  *out = (object_file){0};
  if (!hk_elf_open(bytes, ET_REL, &out->elf))
    return hk_fail(HK_ERROR_DRIVER, "the compiler's object file is damaged");
  hk_section symbols = hk_elf_find(&out->elf, ".symtab");
  hk_section names = hk_elf_section(&out->elf, symbols.link);
  Elf64_Sym symbol;
  if (!(out->functions = calloc(symbols.size / sizeof symbol + 1, sizeof(function))))
    return hk_fail_memory();
  for (size_t i = 0; hk_section_get(&symbols, i, sizeof symbol, &symbol); i++) {
    const char *name = hk_section_string(&names, symbol.st_name);
    if (!name)
      continue;
    out->passes_32_bytes |= strcmp(name, HK_PASSES_32_BYTES) == 0;
    out->passes_64_bytes |= strcmp(name, HK_PASSES_64_BYTES) == 0;
    if (defines_function(&symbol))
      out->functions[out->count++] =
          (function){name, NULL, ELF64_ST_BIND(symbol.st_info) != STB_LOCAL};
  }
  qsort(out->functions, out->count, sizeof(function), compare_names);
  return HK_OK;
}

static void match_definitions(object_file *o) {
  for (size_t i = 0; i < o->dwarf.count; i++) {
    const hk_die *die = &o->dwarf.dies[i];
    if (die->tag != HK_TAG_FUNCTION || die->depth != 1 || die->is_declaration)
      continue;
    function *found = find_function(o, die->name);
    if (found && !found->die)
      found->die = die;
  }
}

static bool is_variadic(const hk_die *die) {
  return die->is_prototyped && hk_die_next(die, die, HK_TAG_ELLIPSIS);
}

static bool may_be_kernel(const function *f) {
  return f->is_external && f->die && !hk_type_resolve(f->die->type) && !is_variadic(f->die) &&
         hk_is_identifier(f->name) && strlen(f->name) <= HK_MAX_NAME_BYTES &&
         !hk_starts_with(f->name, HK_GENERATED_PREFIX);
}

/* gcc places a function in the system header that declares it, if one does, but places its
 * parameters and variables in the definition. */
static uint32_t defining_file(const hk_die *die) {
  const hk_die *child = die + 1;
  return child->depth > die->depth && child->file ? child->file : die->file;
}

static void list_kernels(const object_file *o, hk_strings *out) {
  hk_text is_system = {0};
  hk_dwarf_match_files(&o->elf, HK_SYSTEM_DIRECTORY, &is_system);
  for (const function *f = o->functions; f < o->functions + o->count; f++) {
    if (!may_be_kernel(f))
      continue;
    size_t file = (size_t)defining_file(f->die) - 1;
    if (file >= is_system.size || !is_system.data[file])
      hk_strings_add(out, f->name);
  }
  out->failed |= is_system.failed;
  hk_text_free(&is_system);
}

/* ---- Signatures ---- */

static hk_status refuse_result(const function *f, hk_signature *out) {
  hk_text type = {0};
  hk_type_print(f->die->type, &type);
  hk_status status =
      type.failed ? hk_fail_memory()
                  : hk_signature_refuse(out,
                                        "'%s' returns %s, but a kernel must return void; store the "
                                        "result through a pointer parameter",
                                        f->name, hk_text_string(&type));
  hk_text_free(&type);
  return status;
}

/* A function with a target attribute takes wide vectors in registers that a launcher compiled
 * without that target would not fill, and gcc only warns. */
static bool can_pass(const object_file *o, const hk_die *type, uint32_t size) {
  bool lacks_registers = size == 32 ? !o->passes_32_bytes : size == 64 && !o->passes_64_bytes;
  return !lacks_registers || !hk_type_resolve(type)->is_vector;
}

static hk_status add_parameter(const object_file *o, const function *f, const hk_die *type,
                               hk_signature *out) {
  hk_text printed = {0};
  bool nameable = hk_type_print_argument(type, &printed);
  hk_text_truncate(&printed, 0);
  hk_type_print(type, &printed);
  hk_type_print_meaning(type, &printed);
  hk_param param = hk_type_describe(type);
  param.type = printed.data;
  hk_status status = printed.failed ? hk_fail_memory() : hk_signature_add(out, &param);
  if (!status)
    status = hk_type_lay_out(type, out, out->param_count - 1);
  if (!status && !nameable)
    status = hk_signature_refuse(out,
                                 "parameter %zu of '%s' (%s) has no type name or no size; give its "
                                 "type a typedef, or pass a pointer",
                                 out->param_count, f->name, param.type);
  if (!status && !can_pass(o, type, param.size))
    status = hk_signature_refuse(out,
                                 "parameter %zu of '%s' (%s) is a vector of %u bytes; add the flag "
                                 "%s, or pass a pointer",
                                 out->param_count, f->name, param.type, param.size,
                                 param.size == 32 ? "-mavx" : "-mavx512f");
  hk_text_free(&printed);
  return status;
}

static hk_status describe_function(const object_file *o, const function *f, hk_signature *out) {
  if (!f->die)
    return hk_signature_refuse(out,
                               "the compiler does not describe the parameters of '%s'; define it "
                               "as a plain C function, not as an alias or in assembly",
                               f->name);
  if (hk_type_resolve(f->die->type))
    return refuse_result(f, out);
  if (is_variadic(f->die))
    return hk_signature_refuse(out, "'%s' is variadic; give it a fixed list of parameters",
                               f->name);
  hk_status status = HK_OK;
  for (const hk_die *p = f->die; !status && (p = hk_die_next(f->die, p, HK_TAG_PARAMETER));)
    status = add_parameter(o, f, p->type, out);
  return status;
}

static hk_status add_entry(const object_file *o, const function *f, bool guarded,
                           hk_signature *signature, hk_text *generated) {
  hk_status status = describe_function(o, f, signature);
  if (status || signature->problem)
    return status;
  signature->symbol = hk_format(HK_LAUNCHER_PREFIX "%s", f->name);
  hk_launcher_write(f->die, guarded, generated);
  return !signature->symbol || generated->failed ? hk_fail_memory() : HK_OK;
}

static hk_status add_entries(const object_file *o, const hk_request *request, bool guarded,
                             hk_build *out) {
  hk_strings kernels = {0};
  hk_request listed;
  list_kernels(o, &kernels);
  hk_status status = HK_OK;
  if (!request->entry_count) {
    status = hk_build_list(out, &kernels, request, &listed);
    request = &listed;
  }
  hk_prologue_write(&out->generated);
  for (size_t i = 0; !status && i < request->entry_count; i++) {
    const function *f = find_function(o, request->entries[i]);
    status =
        f ? add_entry(o, f, guarded, &out->signatures[i], &out->generated)
          : hk_signature_missing_among(&out->signatures[i], request->entries[i], "void", &kernels);
  }
  hk_strings_free(&kernels);
  return status;
}

hk_status hk_host_signatures_read(const hk_request *request, const hk_text *object, bool guarded,
                                  hk_build *out) {
  object_file o;
  hk_status status = read_symbols(object, &o);
  if (!status)
    status = hk_dwarf_read(&o.elf, &o.dwarf);
  if (!status) {
    match_definitions(&o);
    status = add_entries(&o, request, guarded, out);
  }
  hk_dwarf_free(&o.dwarf);
  free(o.functions);
  return status;
}

/* ---- Confirming a listing ---- */

static bool agrees(const object_file *o, const hk_build *build, const Elf64_Sym *symbol,
                   const char *name) {
  if (symbol->st_shndx == SHN_UNDEF)
    return hk_build_position(build, name) == build->signature_count;
  /* The launchers, the start files and the compiler's runtime have reserved names. */
  return !defines_function(symbol) || !hk_is_identifier(name) ||
         hk_word_matches(name, "__* _init _fini") || find_function(o, name);
}

hk_status hk_host_listing_confirm(const hk_text *object, const hk_build *build, bool *out_agrees) {
  object_file o;
  hk_elf library;
  hk_status status = read_symbols(object, &o);
  *out_agrees = !status && hk_elf_open(&build->code, ET_DYN, &library);
  if (*out_agrees) {
    hk_section symbols = hk_elf_find_type(&library, SHT_DYNSYM);
    hk_section names = hk_elf_section(&library, symbols.link);
    Elf64_Sym symbol;
    for (size_t i = 0; *out_agrees && hk_section_get(&symbols, i, sizeof symbol, &symbol); i++) {
      const char *name = hk_section_string(&names, symbol.st_name);
      *out_agrees = !name || agrees(&o, build, &symbol, name);
    }
  }
  free(o.functions);
  return status;
}
