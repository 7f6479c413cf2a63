/* Reading the parameters of a built program's kernels. */
#include "backends/opencl/staging.h"

#include <stdlib.h>
#include <string.h>

#include "backends/opencl/types.h"
#include "base/containers.h"

/* A parameter that waits for the signature build. */
typedef struct question {
  hk_signature *signature;
  size_t position;
  char *name; /* of its type, or of its pointee's */
  bool pointee;
  bool is_optional; /* a pointee that is surely no number, so only its members are in question */
  hk_opencl_type answer;
} question;

typedef struct question_list {
  question *items;
  size_t count;
  bool is_compiled; /* the declaration answers them, not a signature build */
} question_list;

static hk_status ask(question_list *list, hk_signature *signature, const char *name, bool pointee) {
  if (!hk_array_grow(list->items, list->count))
    return hk_fail_memory();
  char *copy = strdup(name);
  if (!copy)
    return hk_fail_memory();
  list->items[list->count++] =
      (question){.signature = signature,
                 .position = signature->param_count - 1,
                 .name = copy,
                 .pointee = pointee,
                 .is_optional = pointee && hk_opencl_type_is_composite(name)};
  return HK_OK;
}

static hk_status refuse_kind(hk_signature *signature, size_t position, const char *what) {
  return hk_signature_refuse(signature,
                             "parameter %zu (%s) is %s, which cannot be passed; use values, "
                             "pointers, images and samplers",
                             position + 1, signature->params[position].type, what);
}

static hk_status set_type(hk_signature *signature, size_t position, const hk_opencl_type *type) {
  hk_param *param = &signature->params[position];
  hk_members members = {0};
  hk_members_add(&members, type->elements.kind, type->elements.size, 0, type->elements.count);
  hk_status status = hk_signature_take_layout(signature, position, &members, type->size);
  if (status)
    return status;
  if (param->kind == HK_KIND_POINTER) {
    if (hk_kind_is_number(type->kind))
      param->flags = HK_POINTEE(type->kind, type->size);
    return HK_OK;
  }
  if (type->kind == HK_OPENCL_KIND_QUEUE)
    return refuse_kind(signature, position, "a device queue");
  param->kind = type->kind;
  param->size = type->size;
  param->align = type->align;
  return HK_OK;
}

/* Sets the type of the signature's last parameter, or adds a question about it for the signature
 * build. */
static hk_status resolve(hk_signature *signature, const char *name, bool pointee,
                         question_list *questions) {
  size_t position = signature->param_count - 1;
  hk_opencl_type type;
  if (hk_opencl_type_known(name, pointee, &type))
    return set_type(signature, position, &type);
  if (questions->is_compiled || hk_opencl_type_can_query(name))
    return ask(questions, signature, name, pointee);
  /* A struct without a name cannot be queried, and needs no more than a pointer. */
  if (pointee && hk_opencl_type_is_composite(name))
    return strchr(name, '(') ? HK_OK : ask(questions, signature, name, pointee);
  return hk_signature_refuse(signature,
                             "the type of parameter %zu (%s) has no name to check it by; give it "
                             "one with a typedef",
                             position + 1, signature->params[position].type);
}

typedef struct qualifiers {
  cl_kernel_arg_address_qualifier space;
  cl_kernel_arg_access_qualifier access;
  cl_kernel_arg_type_qualifier type;
} qualifiers;

/* CL_KERNEL_ARG_TYPE_PIPE, of OpenCL 2.0. */
enum { PIPE = 1 << 3 };

/* A value is a struct until its name is resolved. */
static hk_kind kind_of(const qualifiers *q, const char *name, bool starred) {
  if (q->space == CL_KERNEL_ARG_ADDRESS_LOCAL)
    return HK_KIND_LOCAL;
  if (starred)
    return HK_KIND_POINTER;
  if (!strcmp(name, "sampler_t"))
    return HK_KIND_SAMPLER;
  if (q->access == CL_KERNEL_ARG_ACCESS_READ_ONLY || q->access == CL_KERNEL_ARG_ACCESS_WRITE_ONLY ||
      q->access == CL_KERNEL_ARG_ACCESS_READ_WRITE)
    return HK_KIND_IMAGE;
  return q->space == CL_KERNEL_ARG_ADDRESS_PRIVATE ? HK_KIND_STRUCT : HK_KIND_POINTER;
}

/* `name` is the driver's name for the type, and is cut down to the pointee's. */
static hk_status add_param(hk_signature *signature, const qualifiers *q, hk_text *name,
                           question_list *questions) {
  bool starred = name->size && name->data[name->size - 1] == '*';
  if (starred)
    hk_text_truncate(name, name->size - 1);
  while (name->size && name->data[name->size - 1] == ' ')
    hk_text_truncate(name, name->size - 1);
  hk_kind kind = kind_of(q, hk_text_string(name), starred);
  bool is_const =
      kind == HK_KIND_POINTER && starred &&
      (q->type & CL_KERNEL_ARG_TYPE_CONST || q->space == CL_KERNEL_ARG_ADDRESS_CONSTANT);
  const char *qualifier = kind == HK_KIND_LOCAL ? "__local " : is_const ? "const " : "";
  char *printed = hk_format("%s%s%s", qualifier, hk_text_string(name), starred ? " *" : "");
  if (!printed)
    return hk_fail_memory();
  bool pointer = kind == HK_KIND_POINTER;
  hk_param param = {.kind = kind, .type = printed};
  if (kind != HK_KIND_STRUCT)
    param = (hk_param){kind, sizeof(cl_mem), _Alignof(cl_mem), 0, printed};
  hk_status status = hk_signature_add(signature, &param);
  free(printed);
  if (status)
    return status;

  if (q->type & PIPE)
    return refuse_kind(signature, signature->param_count - 1, "a pipe");
  if (kind != HK_KIND_STRUCT && !pointer)
    return HK_OK;
  if (pointer && !starred) {
    /* A typedef of a pointer, from a driver that leaves it unresolved. */
    char *pointee = hk_format("__typeof__(*(%s)0)", hk_text_string(name));
    status = pointee ? ask(questions, signature, pointee, true) : hk_fail_memory();
    free(pointee);
    return status;
  }
  return resolve(signature, hk_text_string(name), pointer, questions);
}

static hk_status read_param(cl_kernel kernel, cl_uint index, hk_signature *signature,
                            question_list *questions) {
  qualifiers q = {0};
  hk_text name = {0};
  hk_status status =
      hk_opencl_call(GetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                     sizeof q.space, &q.space, NULL);
  if (!status)
    status = hk_opencl_call(GetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER,
                            sizeof q.access, &q.access, NULL);
  if (!status)
    status = hk_opencl_call(GetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER,
                            sizeof q.type, &q.type, NULL);
  if (!status)
    status = hk_opencl_param_type(kernel, index, &name);
  if (!status)
    status = add_param(signature, &q, &name, questions);
  hk_text_free(&name);
  return status;
}

/* A built program, and what is wanted of it. */
typedef struct subject {
  const hk_opencl_context *context;
  cl_program program;
  hk_request request; /* of a listing too, it has the entry points */
} subject;

static hk_status begin_subject(const hk_opencl_context *context, cl_program program,
                               const hk_request *request, hk_build *build, subject *out) {
  *out = (subject){context, program, *request};
  if (request->entry_count)
    return HK_OK;
  if (build->is_listing) { /* of SPIR-V */
    out->request.entries = hk_strings_view(&build->names);
    out->request.entry_count = build->names.count;
    return HK_OK;
  }
  hk_strings names = {0};
  hk_status status = hk_opencl_kernels_list(context, program, request, &names);
  if (!status)
    status = hk_build_list(build, &names, request, &out->request);
  hk_strings_free(&names);
  return status;
}

static hk_status refuse_missing(const subject *s, const char *entry, hk_signature *signature) {
  hk_strings names = {0};
  hk_status status = hk_opencl_kernels_list(s->context, s->program, &s->request, &names);
  if (!status)
    status = hk_signature_missing_among(signature, entry, "__kernel void", &names);
  hk_strings_free(&names);
  return status;
}

/* If the program has no such kernel, gives the signature a problem, sets `out` to NULL and
 * succeeds. */
static hk_status open_kernel(const subject *s, size_t index, hk_signature *signature,
                             cl_kernel *out, cl_uint *out_count) {
  *out = NULL;
  *out_count = 0;
  const char *entry = s->request.entries[index];
  cl_int error;
  cl_kernel kernel = hk_cl.CreateKernel(s->program, entry, &error);
  if (error == CL_INVALID_KERNEL_NAME && s->context->is_pocl) {
    signature->symbol = hk_format(HK_POCL_PREFIX "%s", entry);
    if (!signature->symbol)
      return hk_fail_memory();
    kernel = hk_cl.CreateKernel(s->program, signature->symbol, &error);
  }
  if (error == CL_INVALID_KERNEL_NAME)
    return refuse_missing(s, entry, signature);
  if (error == CL_INVALID_KERNEL_DEFINITION)
    return hk_signature_refuse(signature, "the driver refuses it (CL_INVALID_KERNEL_DEFINITION); "
                                          "check its parameters and attributes");
  if (error)
    return hk_opencl_check(error, "clCreateKernel");
  *out = kernel;
  return hk_opencl_call(GetKernelInfo, kernel, CL_KERNEL_NUM_ARGS, sizeof *out_count, out_count,
                        NULL);
}

static hk_status read_entry(const subject *s, size_t index, hk_signature *signature,
                            question_list *questions) {
  cl_kernel kernel;
  cl_uint count;
  hk_status status = open_kernel(s, index, signature, &kernel, &count);
  for (cl_uint i = 0; !status && !signature->problem && i < count; i++)
    status = read_param(kernel, i, signature, questions);
  if (kernel)
    hk_cl.ReleaseKernel(kernel);
  return status;
}

static int compare_questions(const void *left, const void *right) {
  const question *a = left, *b = right;
  return a->pointee != b->pointee ? a->pointee - b->pointee : strcmp(a->name, b->name);
}

/* Questions are sorted, and those about one type share the query kernels of the first. */
static bool repeats(const question_list *list, size_t i) {
  return i && !compare_questions(&list->items[i - 1], &list->items[i]);
}

static hk_status read_answers(cl_program program, cl_device_id device, question_list *list,
                              size_t first, size_t end) {
  hk_status status = HK_OK;
  for (size_t i = first; !status && i < end; i++) {
    question *q = &list->items[i];
    if (q->is_optional)
      continue;
    if (repeats(list, i))
      q->answer = q[-1].answer;
    else
      status = hk_opencl_query_read(program, device, i, q->pointee, &q->answer);
    if (!status && !q->signature->problem)
      status = set_type(q->signature, q->position, &q->answer);
  }
  return status;
}

static hk_status refuse_unanswered(const question_list *list, size_t first, size_t end,
                                   const char *log) {
  hk_status status = HK_OK;
  for (size_t i = first; !status && i < end; i++) {
    const question *q = &list->items[i];
    if (!q->signature->problem)
      status = hk_signature_refuse(q->signature,
                                   "the type of parameter %zu (%s) cannot be checked; declare it "
                                   "at file scope:\n%s",
                                   q->position + 1, q->signature->params[q->position].type, log);
  }
  return status;
}

static bool has_members(const question *q) {
  return !q->signature->problem && (q->is_optional || q->answer.kind == HK_KIND_STRUCT);
}

/* `program` can reveal the members of each type from `first` up to `end`, in their order. */
static hk_status read_members(const hk_opencl_context *context, cl_program program,
                              const question_list *list, size_t first, size_t end) {
  hk_status status = HK_OK;
  for (size_t i = first, types = 0; !status && i < end; i++) {
    const question *q = &list->items[i];
    types += !repeats(list, i);
    if (!has_members(q))
      continue;
    hk_members members = {0};
    uint32_t size;
    status = hk_opencl_members_read(context, program, types - 1, &members, &size);
    if (!status)
      status = hk_signature_take_layout(q->signature, q->position, &members, size);
  }
  return status;
}

static void write_members(const question_list *list, size_t first, size_t end, hk_text *out) {
  const char **names = calloc(end - first + 1, sizeof *names);
  size_t count = 0;
  for (size_t i = first; names && i < end; i++)
    if (!repeats(list, i))
      names[count++] = list->items[i].name;
  hk_opencl_members_write(names, count, out);
  out->failed |= !names;
  free(names);
}

/* If the queries do not compile, `out` is NULL and this thread's last failure is as it was. */
static hk_status build_queries(const hk_opencl_staging *staging, const hk_text *queries,
                               hk_text *out_log, cl_program *out) {
  *out = NULL;
  if (queries->failed)
    return hk_fail_memory();
  hk_text_truncate(out_log, 0);
  hk_failure *before = hk_failure_capture();
  hk_status status = hk_opencl_staging_build(staging, queries->data, out_log, out);
  if (status != HK_ERROR_COMPILE) {
    hk_failure_release(before);
    return status;
  }
  hk_failure_restore(before);
  return HK_OK;
}

/* Where the questions from `first` up to `end` can be halved, or `end` if they are of one type. */
static size_t middle_of(const question_list *list, size_t first, size_t end) {
  size_t types = 0, middle = first;
  for (size_t i = first; i < end; i++)
    types += !repeats(list, i);
  if (types < 2)
    return end;
  for (size_t passed = 0; passed < types / 2;)
    passed += !repeats(list, ++middle);
  return middle;
}

/* Answers the questions from `first` up to `end`, and appends the queries that did to `out`. If
 * they do not compile together, as when one pointee is incomplete, each half is asked alone. */
static hk_status answer(const hk_opencl_staging *staging, question_list *list, size_t first,
                        size_t end, hk_text *out) {
  hk_text queries = {0}, log = {0};
  hk_opencl_queries_begin(&queries);
  for (size_t i = first; i < end; i++) {
    if (repeats(list, i))
      continue;
    hk_opencl_query_undefine(list->items[i].name, &queries);
    if (!list->items[i].is_optional)
      hk_opencl_query_write(i, list->items[i].name, list->items[i].pointee, &queries);
  }
  size_t without_members = queries.size, middle = middle_of(list, first, end);
  write_members(list, first, end, &queries);

  cl_program program;
  hk_status status = build_queries(staging, &queries, &log, &program);
  bool has_all = program != NULL;
  if (!status && !has_all && middle != end) {
    status = answer(staging, list, first, middle, out);
    if (!status)
      status = answer(staging, list, middle, end, out);
  } else if (!status && !has_all && !list->items[first].is_optional) {
    hk_text_truncate(&queries, without_members);
    status = build_queries(staging, &queries, &log, &program);
    if (!status && !program)
      status = refuse_unanswered(list, first, end, hk_text_string(&log));
  }
  if (program) {
    status = read_answers(program, staging->context->device, list, first, end);
    if (!status && has_all)
      status = read_members(staging->context, program, list, first, end);
    hk_text_append(out, queries.data, queries.size);
    hk_cl.ReleaseProgram(program);
  }
  hk_text_free(&queries);
  hk_text_free(&log);
  return !status && out->failed ? hk_fail_memory() : status;
}

/* PoCL knows these types by name alone. It takes a typedef of one for something else, and crashes.
 */
static hk_status refuse_aliases(const hk_opencl_context *context, hk_signature *signature) {
  for (size_t i = 0; context->is_pocl && !signature->problem && i < signature->param_count; i++) {
    const hk_param *param = &signature->params[i];
    if ((param->kind == HK_KIND_IMAGE && !hk_opencl_type_is_image(param->type)) ||
        (param->kind == HK_KIND_SAMPLER && strcmp(param->type, "sampler_t") != 0))
      return hk_signature_refuse(signature,
                                 "parameter %zu (%s) is a typedef of %s, which PoCL cannot pass; "
                                 "write the built-in name",
                                 i + 1, param->type,
                                 param->kind == HK_KIND_IMAGE ? "an image" : "a sampler");
  }
  return HK_OK;
}

static void free_questions(question_list *list) {
  for (size_t i = 0; i < list->count; i++)
    free(list->items[i].name);
  free(list->items);
}

/* Answers the questions that the main build has asked, where the type is a number, and removes them
 * from the list. */
static hk_status answer_guessed(const hk_opencl_staging *staging, cl_program program,
                                question_list *list) {
  const hk_strings *guesses = staging->guesses;
  if (!guesses)
    return HK_OK;
  hk_opencl_type types[guesses->count + 1];
  hk_status status = HK_OK;
  for (size_t i = 0; !status && i < guesses->count; i++)
    status = hk_opencl_query_read(program, staging->context->device, i, false, &types[i]);
  size_t kept = 0;
  for (question *q = list->items; q < list->items + list->count; q++) {
    size_t i = 0;
    while (i < guesses->count && strcmp(q->name, guesses->items[i]) != 0)
      i++;
    if (status || i == guesses->count || !hk_kind_is_number(types[i].kind)) {
      list->items[kept++] = *q;
      continue;
    }
    if (!q->signature->problem)
      status = set_type(q->signature, q->position, &types[i]);
    free(q->name);
  }
  list->count = kept;
  return status;
}

hk_status hk_opencl_signatures_read(const hk_opencl_staging *staging, cl_program program,
                                    const hk_request *request, hk_build *out) {
  question_list questions = {0};
  subject s;
  hk_status status = begin_subject(staging->context, program, request, out, &s);
  for (size_t i = 0; !status && i < s.request.entry_count; i++)
    status = read_entry(&s, i, &out->signatures[i], &questions);
  if (!status && questions.count)
    status = answer_guessed(staging, program, &questions);
  if (!status && questions.count) {
    qsort(questions.items, questions.count, sizeof *questions.items, compare_questions);
    status = answer(staging, &questions, 0, questions.count, &out->generated);
  }
  for (size_t i = 0; !status && i < s.request.entry_count; i++)
    status = refuse_aliases(staging->context, &out->signatures[i]);
  free_questions(&questions);
  return status;
}

/* ---- Compiled code ---- */

/* A pointee of unknown type goes unchecked, and a value of one is trusted to be as declared. */
static hk_status answer_from(const hk_declaration *declared, const question *q) {
  if (q->pointee || q->signature->problem)
    return HK_OK;
  const hk_param *given = declared->is_inferred ? NULL : &declared->params[q->position];
  if (given && (hk_kind_is_number(given->kind) || given->kind == HK_KIND_STRUCT ||
                given->kind == HK_KIND_SAMPLER))
    return set_type(
        q->signature, q->position,
        &(hk_opencl_type){.kind = given->kind, .size = given->size, .align = given->align});
  return hk_signature_refuse(q->signature,
                             "parameter %zu is a value of the type '%s', whose size the binary "
                             "does not reveal; declare it as such a value",
                             q->position + 1, q->name);
}

static hk_status read_binary(const hk_opencl_context *context, cl_kernel kernel, cl_uint count,
                             const hk_declaration *declared, hk_signature *signature) {
  if (!declared->is_inferred && declared->param_count != count)
    return hk_signature_refuse(signature,
                               "it takes %u parameter%s, not %zu; make the declaration and the "
                               "binary agree",
                               count, count == 1 ? "" : "s", declared->param_count);
  if (!count)
    return HK_OK;
  /* The specification promises this only for programs built from source. */
  size_t name_size = 0;
  cl_int error = hk_cl.GetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_TYPE_NAME, 0, NULL, &name_size);
  if (error == CL_KERNEL_ARG_INFO_NOT_AVAILABLE || (!error && name_size <= 1))
    return hk_signature_trust(signature, declared);

  question_list questions = {.is_compiled = true};
  hk_status status = hk_opencl_check(error, "clGetKernelArgInfo");
  for (cl_uint i = 0; !status && !signature->problem && i < count; i++)
    status = read_param(kernel, i, signature, &questions);
  for (size_t i = 0; !status && i < questions.count; i++)
    status = answer_from(declared, &questions.items[i]);
  free_questions(&questions);
  return status ? status : refuse_aliases(context, signature);
}

static hk_status reveal_entry(const subject *s, size_t index, hk_signature *signature) {
  cl_kernel kernel;
  cl_uint count;
  hk_status status = open_kernel(s, index, signature, &kernel, &count);
  if (!kernel)
    return status;
  if (!status && s->request.format == HK_FORMAT_OPENCL_BINARY)
    status = read_binary(s->context, kernel, count, hk_request_declaration(&s->request, index),
                         signature);
  else if (!status && count != signature->param_count)
    status = hk_signature_refuse(signature,
                                 "the SPIR-V gives it %zu parameters, but the driver %u; check the "
                                 "module with spirv-val",
                                 signature->param_count, count);
  hk_cl.ReleaseKernel(kernel);
  return status;
}

hk_status hk_opencl_signatures_reveal(const hk_opencl_context *context, cl_program program,
                                      const hk_request *request, hk_build *out) {
  subject s;
  hk_status status = begin_subject(context, program, request, out, &s);
  for (size_t i = 0; !status && i < s.request.entry_count; i++)
    if (!out->signatures[i].problem)
      status = reveal_entry(&s, i, &out->signatures[i]);
  return status;
}
