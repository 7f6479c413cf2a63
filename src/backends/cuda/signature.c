/* Learning the symbols and parameters of entry points from NVRTC, with no GPU and no second
 * compile.
 *
 * Templates appended to the source turn each parameter into a number. The numbers become the
 * arguments of a kernel template that is declared but never defined, so it adds no code. NVRTC
 * gives that template's mangled name, from which the numbers are read back. */
#include "backends/cuda/build.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/flags.h"
#include "backends/cuda/forecast.h"
#include "backends/cuda/headers.h"

/* Followed by an entry point's index, this names a typedef and, through #line, the file that logs
 * give for it. So every error that the entry point causes contains it. */
#define ENTRY_MARK "__hk_entry_"
#define TEMPLATES_MARK "__hk_templates"
/* A second header, which looks into the source's own types. That can fail, as when a pointee is a
 * template that cannot be instantiated, and then the compile is repeated without it. */
#define MEMBERS_MARK "__hk_members"
#define WITHOUT_MEMBERS "template <class> struct __hk_layouts { typedef void __hk_r; };\n"

/* The fields of a parameter's number. The first five describe what is left of the type without its
 * pointers; the last two, the parameter itself. */
enum { BASE_AT = 0, CONST_AT = 8, VOLATILE_AT = 9, DEPTH_AT = 10, BASE_SIZE_AT = 16 };
enum { ALIGN_AT = 24, SIZE_AT = 40, END_AT = 64 };

enum { BASE_OTHER, BASE_ENUM, BASE_VOID, BASE_FIRST_SCALAR };
static const struct base_type {
  const char *name;
  uint32_t kind;     /* 0 if it is no number */
  const char *guard; /* a macro that is defined where the type exists */
} bases[] = {
    [BASE_OTHER] = {"struct", 0, NULL},
    [BASE_ENUM] = {"enum", HK_KIND_INTEGER, NULL},
    [BASE_VOID] = {"void", 0, NULL},
    {"bool", HK_KIND_INTEGER, NULL},
    {"char", HK_KIND_INTEGER, NULL},
    {"signed char", HK_KIND_INTEGER, NULL},
    {"unsigned char", HK_KIND_INTEGER, NULL},
    {"short", HK_KIND_INTEGER, NULL},
    {"unsigned short", HK_KIND_INTEGER, NULL},
    {"int", HK_KIND_INTEGER, NULL},
    {"unsigned int", HK_KIND_INTEGER, NULL},
    {"long", HK_KIND_INTEGER, NULL},
    {"unsigned long", HK_KIND_INTEGER, NULL},
    {"long long", HK_KIND_INTEGER, NULL},
    {"unsigned long long", HK_KIND_INTEGER, NULL},
    {"wchar_t", HK_KIND_INTEGER, NULL},
    {"char8_t", HK_KIND_INTEGER, "__cpp_char8_t"},
    {"char16_t", HK_KIND_INTEGER, NULL},
    {"char32_t", HK_KIND_INTEGER, NULL},
    {"__int128", HK_KIND_INTEGER, "__CUDACC_RTC_INT128__"},
    {"unsigned __int128", HK_KIND_INTEGER, "__CUDACC_RTC_INT128__"},
    {"float", HK_KIND_FLOAT, NULL},
    {"double", HK_KIND_FLOAT, NULL},
    {"__float128", HK_KIND_FLOAT128, "__CUDACC_RTC_FLOAT128__"},
    /* The rest are classes of CUDA's headers. */
    {"__half", HK_KIND_FLOAT, "__CUDA_FP16_TYPES_EXIST__"},
    {"__half2", 0, "__CUDA_FP16_TYPES_EXIST__"},
    {"__nv_bfloat16", HK_KIND_BFLOAT16, "__CUDA_BF16_TYPES_EXIST__"},
    {"__nv_bfloat162", 0, "__CUDA_BF16_TYPES_EXIST__"},
};
enum { BASE_FIRST_CLASS = HK_LENGTH(bases) - 4 };

/* The keywords that the appended text uses. They are #undef'd first, as a source may `#define float
 * double`. */
static const char *const words[] = {
    "__attribute__", "__restrict__", "alignof",  "auto",     "bool",     "char",     "char8_t",
    "char16_t",      "char32_t",     "class",    "const",    "decltype", "device",   "double",
    "enum",          "false",        "float",    "friend",   "global",   "int",      "long",
    "operator",      "return",       "short",    "signed",   "sizeof",   "struct",   "template",
    "true",          "typedef",      "typename", "unsigned", "void",     "volatile", "wchar_t",
    "constexpr",     "namespace",    "using",
};

static void generate_bases(size_t from, size_t to, hk_text *out) {
  for (size_t i = from; i < to; i++) {
    if (bases[i].guard)
      hk_text_printf(out, "#ifdef %s\n", bases[i].guard);
    hk_text_printf(out, "template <> struct __hk_type<%s> : __hk_scalar<%s, %zu> {};\n",
                   bases[i].name, bases[i].name, i);
    if (bases[i].guard)
      hk_text_puts(out, "#endif\n");
  }
}

static void generate_templates(hk_text *out) {
  for (size_t i = 0; i < HK_LENGTH(words); i++)
    hk_text_printf(out, "#undef %s\n", words[i]);
  hk_text_printf(
      out,
      "typedef unsigned long long __hk_u;\n"
      "template <__hk_u __hk_n> struct __hk_is { enum : __hk_u { __hk_v = __hk_n }; };\n"
      "template <class __hk_t, int __hk_n> struct __hk_scalar\n"
      "  : __hk_is<__hk_n | sizeof(__hk_t) << %d> {};\n"
      "template <class __hk_t, bool = __is_enum(__hk_t)> struct __hk_other : __hk_is<%d> {};\n"
      "template <class __hk_t> struct __hk_other<__hk_t, true> : __hk_scalar<__hk_t, %d> {};\n"
      "template <class __hk_t> struct __hk_type : __hk_other<__hk_t> {};\n"
      "template <> struct __hk_type<void> : __hk_is<%d> {};\n",
      BASE_SIZE_AT, BASE_OTHER, BASE_ENUM, BASE_VOID);
  generate_bases(BASE_FIRST_SCALAR, BASE_FIRST_CLASS, out);

  const struct {
    const char *pattern;
    int added;
  } layers[] = {{"const __hk_t", 1 << CONST_AT},
                {"volatile __hk_t", 1 << VOLATILE_AT},
                {"const volatile __hk_t", 1 << CONST_AT | 1 << VOLATILE_AT},
                {"__hk_t *", 1 << DEPTH_AT},
                {"__hk_t *const", 1 << DEPTH_AT},
                {"__hk_t *volatile", 1 << DEPTH_AT},
                {"__hk_t *const volatile", 1 << DEPTH_AT},
                {"__hk_t *__restrict__", 1 << DEPTH_AT}};
  for (size_t i = 0; i < HK_LENGTH(layers); i++)
    hk_text_printf(out,
                   "template <class __hk_t> struct __hk_type<%s>\n"
                   "  : __hk_is<__hk_type<__hk_t>::__hk_v + %d> {};\n",
                   layers[i].pattern, layers[i].added);

  /* A reference is passed as an address. Deducing from an argument, unlike a plain decltype, picks
   * a kernel out from among built-in functions of its name. */
  hk_text_printf(out,
                 "template <class __hk_t> struct __hk_param : __hk_is<__hk_type<__hk_t>::__hk_v |\n"
                 "  alignof(__hk_t) << %d | sizeof(__hk_t) << %d> {};\n"
                 "template <class __hk_t> struct __hk_param<__hk_t &> : __hk_param<__hk_t *> {};\n"
                 "template <__hk_u...> struct __hk_list;\n"
                 "template <class... __hk_t> struct __hk_signature {\n"
                 "  typedef void (*__hk_pointer)(__hk_t...);\n"
                 "  typedef __hk_list<__hk_param<__hk_t>::__hk_v...> __hk_params;\n"
                 "};\n"
                 "template <class... __hk_t> __attribute__((device))\n"
                 "__hk_signature<__hk_t...> __hk_deduce(void (*)(__hk_t...));\n"
                 "template <class, class> __attribute__((global)) void __hk_probe();\n",
                 ALIGN_AT, SIZE_AT);

  /* For guesses: __hk_pick gives the one kernel among some overloads, or else one that is never
   * defined. Neither of its templates can deduce from overloads that include a template. */
  hk_text_puts(out,
               "struct __hk_none;\n"
               "template <class __hk_a, class... __hk_t> __attribute__((device)) constexpr\n"
               "auto __hk_pick(void (*__hk_k)(__hk_a, __hk_t...), int) -> decltype(__hk_k) {\n"
               "  return __hk_k;\n"
               "}\n"
               "template <class __hk_r> __attribute__((device)) constexpr\n"
               "auto __hk_pick(__hk_r (*__hk_k)(), long) -> decltype(__hk_k) { return __hk_k; }\n"
               "template <class __hk_t = void> __attribute__((device)) constexpr\n"
               "auto __hk_pick(int (*)(__hk_none *), ...) -> void (*)() {\n"
               "  return &__hk_probe<__hk_t, __hk_t>;\n"
               "}\n");
}

static void generate_members(hk_text *out) {
  generate_bases(BASE_FIRST_CLASS, HK_LENGTH(bases), out);
  hk_text_printf(out,
                 "template <class __hk_t> struct __hk_is_scalar\n"
                 "  : __hk_is<(__hk_type<__hk_t>::__hk_v & %d) != 0> {};\n",
                 ((1 << BASE_SIZE_AT) - (1 << DEPTH_AT)) | ((1 << CONST_AT) - 1));
  for (size_t i = BASE_FIRST_CLASS; i < HK_LENGTH(bases); i++)
    if (!bases[i].kind)
      hk_text_printf(out,
                     "#ifdef %s\ntemplate <> struct __hk_is_scalar<%s> : __hk_is<0> {};\n#endif\n",
                     bases[i].guard, bases[i].name);
  hk_cuda_members_write(out);
}

static hk_status add_header(hk_cuda_headers *headers, const char *name,
                            void (*generate)(hk_text *)) {
  hk_text text = {0};
  generate(&text);
  hk_status status = text.failed ? hk_fail_memory() : hk_cuda_headers_add(headers, name, text.data);
  hk_text_free(&text);
  return status;
}

/* The templates are kept out of the generated text, which is stored and is checksummed at every
 * disk hit. */
hk_status hk_cuda_signatures_add_header(hk_cuda_headers *headers) {
  hk_status status = add_header(headers, TEMPLATES_MARK, generate_templates);
  return status ? status : add_header(headers, MEMBERS_MARK, generate_members);
}

static bool omits_members(const hk_build *build) {
  return strstr(hk_text_string(&build->generated), WITHOUT_MEMBERS) != NULL;
}

hk_status hk_cuda_signatures_omit_members(hk_build *build) {
  hk_text_puts(&build->generated, WITHOUT_MEMBERS);
  return build->generated.failed ? hk_fail_memory() : HK_OK;
}

bool hk_cuda_signature_has_class(const hk_signature *signature) {
  for (size_t i = 0; i < signature->param_count; i++)
    if (strstr(signature->params[i].type, bases[BASE_OTHER].name))
      return true;
  return false;
}

static bool may_define_class(const char *text) {
  return strstr(text, "struct") || strstr(text, "class") || strstr(text, "include");
}

static const char *members_text(const hk_request *request, const hk_build *build) {
  if (omits_members(build))
    return WITHOUT_MEMBERS;
  bool has_classes = may_define_class(request->text);
  for (size_t i = 0; i < request->flag_count; i++)
    has_classes |= may_define_class(request->flags[i]);
  return has_classes ? "#include <" MEMBERS_MARK ">\n"
                     : "#define " HK_CUDA_NO_AGGREGATES "\n#include <" MEMBERS_MARK ">\n";
}

/* Makes the name exist: a function of that name becomes visible in its namespace, where any real
 * declaration hides it. */
static void generate_stand_in(const char *name, size_t index, hk_text *out) {
  hk_text_printf(
      out, "namespace " ENTRY_MARK "%zu_else { __attribute__((device)) int %s(__hk_none **); } ",
      index, hk_cuda_unqualified(name));
  size_t depth = 0;
  for (const char *end; (end = strstr(name, "::")); name = end + 2, depth++)
    hk_text_printf(out, "namespace %.*s { ", (int)(end - name), name);
  hk_text_printf(out, "using namespace ::" ENTRY_MARK "%zu_else; ", index);
  while (depth--)
    hk_text_puts(out, "} ");
}

/* Gathers what has the guessed name in a namespace, with the overload that __hk_pick falls back
 * on. */
static void generate_overloads(const char *entry, size_t index, hk_text *out) {
  const char *name = hk_cuda_guessed_name(entry);
  if (hk_starts_with(entry, HK_CUDA_DOUBTFUL_GUESS))
    generate_stand_in(name, index, out);
  hk_text_printf(out,
                 "namespace " ENTRY_MARK "%zu_all { using ::%s; "
                 "__attribute__((device)) int %s(__hk_none *); }\n",
                 index, name, hk_cuda_unqualified(name));
}

/* Appends an expression for the entry point's address. */
static void write_address(const char *entry, size_t index, hk_text *out) {
  if (hk_cuda_is_guess(entry)) {
    hk_text_printf(out, "__hk_pick(&" ENTRY_MARK "%zu_all::%s, 0)", index,
                   hk_cuda_unqualified(hk_cuda_guessed_name(entry)));
    return;
  }
  size_t word = strspn(entry, "abcdefghijklmnopqrstuvwxyz_");
  bool is_cast =
      (hk_starts_with(entry, "static_cast") || hk_starts_with(entry, "reinterpret_cast")) &&
      strncmp(entry + word - strlen("_cast"), "_cast", strlen("_cast")) == 0 &&
      entry[word + strspn(entry + word, " ")] == '<';
  hk_text_printf(out, is_cast || *entry == '&' || *entry == '(' ? "(%s)" : "&%s", entry);
}

hk_status hk_cuda_signatures_generate(const hk_request *request, hk_build *build) {
  hk_text *out = &build->generated;
  const char *members = members_text(request, build);
  hk_text_truncate(out, 0);
  for (size_t i = 0; i < request->entry_count; i++) {
    if (build->signatures[i].problem)
      continue;
    if (!out->size)
      hk_text_printf(out, "#include <" TEMPLATES_MARK ">\n%s", members);
    hk_text_printf(out, "#line 1 \"" ENTRY_MARK "%zu\"\n", i);
    if (hk_cuda_is_guess(request->entries[i]))
      generate_overloads(request->entries[i], i, out);
    hk_text_puts(out, "typedef decltype(__hk_deduce(");
    write_address(request->entries[i], i, out);
    hk_text_printf(out, ")) " ENTRY_MARK "%zu;\n", i);
  }
  return out->failed ? hk_fail_memory() : HK_OK;
}

enum { NAME_OF_ENTRY, NAME_OF_PARAMS };

static char *name_expression(const hk_request *request, size_t index, int which) {
  if (which == NAME_OF_PARAMS)
    return hk_format("&__hk_probe<" ENTRY_MARK "%zu::__hk_params, __hk_layouts<" ENTRY_MARK
                     "%zu>::__hk_r>",
                     index, index);
  hk_text text = {0};
  hk_text_printf(&text, "(" ENTRY_MARK "%zu::__hk_pointer)", index);
  write_address(request->entries[index], index, &text);
  if (text.failed)
    hk_text_free(&text);
  return text.data;
}

hk_status hk_cuda_signatures_ask(const hk_nvrtc *nvrtc, nvrtcProgram program,
                                 const hk_request *request, const hk_build *build) {
  for (size_t i = 0; i < request->entry_count; i++) {
    for (int which = NAME_OF_ENTRY; which <= NAME_OF_PARAMS && !build->signatures[i].problem;
         which++) {
      char *expression = name_expression(request, i, which);
      if (!expression)
        return hk_fail_memory();
      nvrtcResult result = nvrtc->add_name(program, expression);
      free(expression);
      if (result)
        return hk_nvrtc_check(nvrtc, result, "take an entry's name");
    }
  }
  return HK_OK;
}

static uint32_t field(uint64_t number, int from, int to) {
  return (uint32_t)(number >> from & ((UINT64_C(1) << (to - from)) - 1));
}

static const struct base_type *base_of(uint64_t number) {
  uint32_t index = field(number, BASE_AT, CONST_AT);
  return &bases[index < HK_LENGTH(bases) ? index : BASE_OTHER];
}

static uint32_t kind_of(uint64_t number) {
  return field(number, DEPTH_AT, BASE_SIZE_AT) ? HK_KIND_POINTER : base_of(number)->kind;
}

static hk_status add_param(hk_signature *signature, uint64_t number) {
  uint32_t index = field(number, BASE_AT, CONST_AT), depth = field(number, DEPTH_AT, BASE_SIZE_AT);
  const struct base_type *base = base_of(number);
  hk_param param = {.size = field(number, SIZE_AT, END_AT),
                    .align = field(number, ALIGN_AT, SIZE_AT)};
  param.kind = kind_of(number) ? kind_of(number) : HK_KIND_STRUCT;
  if (depth == 1 && base->kind)
    param.flags = HK_POINTEE(base->kind, field(number, BASE_SIZE_AT, ALIGN_AT));

  hk_text type = {0};
  hk_text_printf(&type, "%s%s%s", field(number, CONST_AT, VOLATILE_AT) ? "const " : "",
                 field(number, VOLATILE_AT, DEPTH_AT) ? "volatile " : "", base->name);
  if (!depth && index < BASE_FIRST_SCALAR)
    hk_text_printf(&type, " of %u byte%s", param.size, param.size == 1 ? "" : "s");
  for (uint32_t i = 0; i < depth; i++)
    hk_text_puts(&type, i ? "*" : " *");
  param.type = type.data;
  hk_status status = type.failed ? hk_fail_memory() : hk_signature_add(signature, &param);
  hk_text_free(&type);
  return status;
}

/* A kernel that is only declared has a lowered name too. A cubin has a section for each defined
 * one, and PTX a directive. Entry points tend to come in the code's order, so the search resumes at
 * `*from`, which keeps it linear. */
static hk_status find_definition(const hk_text *code, const char *symbol, size_t *from,
                                 bool *out_found) {
  bool is_cubin = strncmp(code->data, "\177ELF", 4) == 0;
  char *wanted = is_cubin ? hk_format(".text.%s", symbol) : hk_format(".entry %s(", symbol);
  if (!wanted)
    return hk_fail_memory();
  size_t size = strlen(wanted) + is_cubin;
  const char *found = memmem(code->data + *from, code->size - *from, wanted, size);
  if (!found)
    found = memmem(code->data, code->size, wanted, size);
  free(wanted);
  if (found)
    *from = (size_t)(found - code->data);
  *out_found = found != NULL;
  return HK_OK;
}

static hk_status lowered_name(const hk_nvrtc *nvrtc, nvrtcProgram program,
                              const hk_request *request, size_t index, int which,
                              const char **out) {
  char *expression = name_expression(request, index, which);
  if (!expression)
    return hk_fail_memory();
  nvrtcResult result = nvrtc->lowered_name(program, expression, out);
  free(expression);
  return hk_nvrtc_check(nvrtc, result, "give an entry's lowered name");
}

static hk_status refuse_missing(hk_signature *signature, const char *entry) {
  return hk_signature_missing(signature, entry, HK_CUDA_KERNEL_EXAMPLE);
}

static hk_status read_signature(const char *symbol, const char *params, hk_signature *out) {
  if (!(out->symbol = strdup(symbol)))
    return hk_fail_memory();
  /* An unsigned long long template argument is mangled as "Ly<digits>E". */
  hk_status status = HK_OK;
  for (const char *at = params; !status && (at = strstr(at, "Ly")); at += 2)
    status = add_param(out, strtoull(at + 2, NULL, 10));
  return status ? status : hk_cuda_members_read(params, kind_of, out);
}

hk_status hk_cuda_signatures_read(const hk_nvrtc *nvrtc, nvrtcProgram program,
                                  const hk_request *request, hk_build *build) {
  hk_status status = HK_OK;
  size_t from = 0;
  bool is_opaque = hk_cuda_wants_lto(request) || !build->code.size;
  for (size_t i = 0; i < request->entry_count && !status; i++) {
    hk_signature *signature = &build->signatures[i];
    if (signature->problem)
      continue;
    const char *symbol = "", *params = "";
    bool defined = is_opaque || hk_cuda_is_guess(request->entries[i]); /* a listing checks those */
    status = lowered_name(nvrtc, program, request, i, NAME_OF_ENTRY, &symbol);
    if (!status)
      status = lowered_name(nvrtc, program, request, i, NAME_OF_PARAMS, &params);
    if (!status && !defined)
      status = find_definition(&build->code, symbol, &from, &defined);
    if (!status)
      status = defined ? read_signature(symbol, params, signature)
                       : refuse_missing(signature, request->entries[i]);
  }
  return status;
}

void hk_cuda_signatures_forget(hk_build *build) {
  for (size_t i = 0; i < build->signature_count; i++) {
    if (!build->signatures[i].problem) {
      hk_signature_free(&build->signatures[i]);
      build->signatures[i] = (hk_signature){0};
    }
  }
}

static const char *find_in(const char *line, const char *end, const char *text) {
  return memmem(line, (size_t)(end - line), text, strlen(text));
}

/* The index of the entry point that an error names, or SIZE_MAX. */
static size_t entry_in_error(const char *line, const char *end) {
  const char *mark = find_in(line, end, ENTRY_MARK);
  if (!mark || !isdigit((unsigned char)mark[strlen(ENTRY_MARK)]))
    return SIZE_MAX;
  return strtoul(mark + strlen(ENTRY_MARK), NULL, 10);
}

static hk_status refuse_unchecked(hk_signature *signature, const char *entry) {
  return hk_signature_refuse(signature,
                             "the parameters of '%s' cannot be checked; compile as C++11 or later, "
                             "and define no name that starts with __hk_",
                             entry);
}

static hk_status refuse(hk_signature *signature, const char *entry, const char *error,
                        const char *end) {
  if (hk_is_identifier(entry) && find_in(error, end, "is undefined"))
    return refuse_missing(signature, entry);
  error += strlen("): ");
  if (!hk_is_identifier(entry))
    return hk_signature_refuse(
        signature,
        "'%s' does not name one kernel (%.*s); name a __global__ function "
        "with its namespaces and all its template arguments, or cast its address "
        "to the exact type of one overload",
        entry, (int)(end - error), error);
  return hk_signature_refuse(
      signature,
      "'%s' is not a kernel with one signature; declare it as __global__ "
      "void %s(...), name a template with its arguments, and pick an overload with a cast",
      entry, entry);
}

hk_status hk_cuda_signatures_diagnose(const hk_request *request, hk_build *build, bool *out_found) {
  bool templates_failed = false;
  const char *end;
  for (const char *line = hk_text_string(&build->log); *line; line = end + (*end != '\0')) {
    end = strchrnul(line, '\n');
    /* Indented lines quote the source. */
    const char *error = *line == ' ' ? NULL : find_in(line, end, "): error");
    if (!error)
      continue;
    templates_failed |= find_in(line, error, TEMPLATES_MARK) != NULL;
    size_t index = entry_in_error(line, end);
    if (templates_failed || index >= request->entry_count || build->signatures[index].problem)
      continue;
    hk_status status = refuse(&build->signatures[index], request->entries[index], error, end);
    if (status)
      return status;
    *out_found = true;
  }
  /* An unclosed brace in the source makes the templates fail too. A run without them shows whether
   * the source is at fault. */
  for (size_t i = 0; templates_failed && i < request->entry_count; i++) {
    if (build->signatures[i].problem)
      continue;
    hk_status status = refuse_unchecked(&build->signatures[i], request->entries[i]);
    if (status)
      return status;
    *out_found = true;
  }
  if (*out_found || omits_members(build) || !strstr(hk_text_string(&build->log), MEMBERS_MARK))
    return HK_OK;
  *out_found = true;
  return hk_cuda_signatures_omit_members(build);
}
