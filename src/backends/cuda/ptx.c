/* Reading PTX: its header, what it defines, and its kernels' parameters. Instructions are left to
 * the driver. */
#include <stdio.h>
#include <string.h>

#include "backends/cuda/image.h"
#include "backends/cuda/ptx_scanner.h"
#include "base/error.h"

#define MALFORMED "the PTX is malformed: "

/* The decimal number that starts at `*at` in the token, which moves past it. It saturates. */
static uint32_t take_number(hk_cuda_span token, size_t *at) {
  uint32_t number = 0;
  for (; *at < token.size && hk_ptx_is_digit(token.data[*at]); ++*at)
    number = number > HK_MAX_PARAM_BYTES ? number : 10 * number + (uint32_t)(token.data[*at] - '0');
  return number;
}

/* ---- The module ---- */

/* The statement in progress, outside all braces. */
typedef struct statement {
  enum { OTHER, KERNEL, FUNCTION, VARIABLE } kind;
  hk_cuda_symbol symbol;
  bool is_extern, in_pragma, in_target;
} statement;

typedef struct reader {
  hk_ptx_scanner scan;
  hk_cuda_image *image;
  statement now;
  size_t braces, parentheses;
} reader;

static void read_architecture(reader *r) {
  hk_cuda_span token = r->scan.token;
  const char *mark = memchr(token.data, '_', token.size);
  size_t at = mark ? (size_t)(mark - token.data) + 1 : 0;
  int architecture = (int)take_number(token, &at);
  if (!architecture)
    return; /* an option such as "debug" */
  r->image->architecture = architecture;
  r->image->variant = (char)(at < token.size ? token.data[at] : 0);
}

static hk_status finish_statement(reader *r, bool defines) {
  statement done = r->now;
  r->now = (statement){0};
  if (!defines || done.is_extern || !done.symbol.name.data)
    return HK_OK;
  done.symbol.is_kernel = done.kind == KERNEL;
  if (!done.symbol.params.data)
    done.symbol.params.data = ""; /* an empty list may be left out */
  return hk_cuda_image_add(r->image, done.symbol);
}

static hk_status read_outer_token(reader *r) {
  hk_ptx_scanner *s = &r->scan;
  statement *now = &r->now;
  char first = *s->token.data;
  if (first == '.')
    now->in_target = hk_ptx_is(s, ".target");
  if (hk_ptx_is(s, ".address_size") && hk_ptx_advance(s) && !hk_ptx_is(s, "64"))
    return hk_fail(HK_ERROR_COMPILE,
                   "the PTX does not have 64-bit addresses; build it for 64 bits");
  if (first == ';' && now->in_pragma)
    now->in_pragma = false;
  else if (first == ';')
    return finish_statement(r, now->kind == VARIABLE);
  else if (first == '{' && now->kind != VARIABLE)
    return finish_statement(r, now->kind != OTHER);
  else if (first == '(' && now->kind == KERNEL && !now->symbol.params.data)
    now->symbol.params.data = s->at;
  else if (hk_ptx_is(s, ".entry") || hk_ptx_is(s, ".func"))
    now->kind = hk_ptx_is(s, ".entry") ? KERNEL : FUNCTION;
  else if (hk_ptx_is(s, ".global") || hk_ptx_is(s, ".const") || hk_ptx_is(s, ".shared"))
    now->kind = VARIABLE;
  else if (hk_ptx_is_letter(first) && now->in_target)
    read_architecture(r);
  else if (hk_ptx_is_letter(first) && now->kind != OTHER && !now->symbol.name.data)
    now->symbol.name = s->token;
  now->symbol.is_strong |= hk_ptx_is(s, ".visible");
  now->symbol.is_variable |= hk_ptx_is(s, ".global");
  now->is_extern |= hk_ptx_is(s, ".extern");
  now->in_pragma |= hk_ptx_is(s, ".pragma");
  return HK_OK;
}

static hk_status read_token(reader *r) {
  char first = *r->scan.token.data;
  if ((first == '}' && !r->braces) || (first == ')' && !r->parentheses))
    return hk_fail(HK_ERROR_COMPILE,
                   MALFORMED "the '%c' at byte %zu closes nothing; build it again", first,
                   (size_t)(r->scan.token.data - r->image->code.data));
  hk_status status = r->braces || r->parentheses ? HK_OK : read_outer_token(r);
  r->braces = r->braces + (first == '{') - (first == '}');
  r->parentheses = r->parentheses + (first == '(') - (first == ')');
  hk_cuda_span *params = &r->now.symbol.params;
  if (first == ')' && !r->parentheses && params->data && !params->size)
    params->size = (size_t)(r->scan.token.data - params->data);
  return status;
}

hk_status hk_cuda_ptx_read(hk_cuda_image *image) {
  reader r = {.scan = {.at = image->code.data, .end = image->code.data + image->code.size},
              .image = image};
  if (!hk_ptx_advance(&r.scan) || !hk_ptx_is(&r.scan, ".version"))
    return hk_fail(HK_ERROR_COMPILE,
                   "it is given as PTX, but does not start with .version; correct its format");
  hk_status status = HK_OK;
  while (!status && hk_ptx_advance(&r.scan))
    status = read_token(&r);
  if (status)
    return status;
  if (r.braces || r.parentheses || r.now.kind != OTHER)
    return hk_fail(HK_ERROR_COMPILE, MALFORMED "it ends inside a declaration; pass all of it");
  if (!image->architecture)
    return hk_fail(HK_ERROR_COMPILE, MALFORMED "it has no .target such as sm_90; add one");
  hk_cuda_image_sort(image);
  return HK_OK;
}

/* ---- Parameters ---- */

typedef struct parameter {
  char letter; /* of its type, as in ".u32"; 0 for an opaque one */
  uint32_t bits, elements;
  bool is_array, is_pointer;
} parameter;

/* Reads up to the next comma. False if no parameter is left. */
static bool read_parameter(hk_ptx_scanner *s, parameter *out) {
  *out = (parameter){.elements = 1};
  bool found = false;
  for (; hk_ptx_advance(s) && !hk_ptx_is(s, ","); found = true) {
    hk_cuda_span token = s->token;
    size_t at = 2;
    uint32_t bits = take_number(token, &at);
    if (bits && at == token.size && token.data[0] == '.' && strchr("busf", token.data[1])) {
      out->letter = token.data[1];
      out->bits = bits;
    } else if (hk_ptx_is(s, "[") && hk_ptx_advance(s)) {
      at = 0;
      uint64_t elements = (uint64_t)out->elements * take_number(s->token, &at);
      bool is_decimal = at == s->token.size && s->token.data[0] != '0';
      out->elements = is_decimal && elements <= HK_MAX_PARAM_BYTES ? (uint32_t)elements : 0;
      out->is_array = true;
    }
    out->is_pointer |= hk_ptx_is(s, ".ptr");
  }
  return found;
}

/* 0 if it is not known. */
static uint32_t size_of(const parameter *p) {
  return p->bits % 8 || p->bits > 128 ? 0 : p->bits / 8 * p->elements;
}

/* Compilers declare pointers as integers, 16-bit floats and 128-bit integers as bytes, and some
 * every scalar as untyped bits. */
static uint32_t kinds_of(const parameter *p) {
  uint32_t size = size_of(p), numbers = 1U << HK_KIND_INTEGER | 1U << HK_KIND_FLOAT;
  if (p->is_array)
    return 1U << HK_KIND_STRUCT | (size == 2 || size == 16 ? numbers : 0);
  if (p->is_pointer)
    return 1U << HK_KIND_POINTER;
  if (p->letter == 'f')
    return 1U << HK_KIND_FLOAT;
  if (p->letter == 'b')
    return HK_CUDA_ANY_KIND;
  return size == 2 ? numbers : 1U << HK_KIND_INTEGER | (size == 8 ? 1U << HK_KIND_POINTER : 0);
}

uint32_t hk_cuda_ptx_kinds(const char *type) {
  hk_ptx_scanner s = {.at = type, .end = type + strlen(type)};
  parameter p;
  return read_parameter(&s, &p) && size_of(&p) ? kinds_of(&p) : 0;
}

hk_status hk_cuda_ptx_params(hk_cuda_span params, const hk_declaration *declared,
                             hk_signature *out) {
  const hk_ptx_scanner start = {.at = params.data, .end = params.data + params.size};
  parameter p;
  size_t count = 0;
  for (hk_ptx_scanner s = start; read_parameter(&s, &p); count++)
    if (!size_of(&p))
      return hk_signature_trust(out, declared);
  if (count > HK_MAX_PARAMS)
    return hk_signature_refuse(out, "the kernel has more than %d parameters; pass a struct",
                               HK_MAX_PARAMS);
  hk_status status = HK_OK;
  for (hk_ptx_scanner s = start; !status && read_parameter(&s, &p);) {
    char type[32];
    snprintf(type, sizeof type, p.is_array ? ".%c%u[%u]" : ".%c%u", p.letter, p.bits, p.elements);
    status = hk_signature_reveal(out, declared, kinds_of(&p), size_of(&p), type);
  }
  return status;
}
