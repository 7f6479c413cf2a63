/* PTX, cubins and fatbins as sources. No test here needs NVRTC. */
#include <elf.h>
#include <string.h>

#include <hkcache/query.h>

#include "cuda/code.h"
#include "support/child.h"
#include "support/disk.h"

#define STORE(value)                                                                               \
  "{ .reg .b64 p; ld.param.u64 p, [out]; st.u32 [p], " #value "; ret; } // not a brace: }\n"

static const char ptx_text[] =
    "/* .entry commented() { } */\n" PTX_HEAD ".visible .entry " DOUBLE_STORES "42() { ret; }\n"
    ".visible .entry answer(.param .u64 out)\n" STORE(42) ".visible .entry _ZN2ns3oneEPi(.param "
                                                          ".u64 out)\n" STORE(
                                                              42) ".visible .entry _Z3twoPi(.param "
                                                                  ".u64 out) { ret; }\n"
                                                                  ".visible .entry _Z3twoPf(.param "
                                                                  ".u64 out) { ret; }\n"
                                                                  ".visible .entry mixed(.param "
                                                                  ".u32 a, .param .f32 b, .param "
                                                                  ".align 8 .b8 c[24],\n"
                                                                  "                      .param "
                                                                  ".u64 .ptr.global.align 4 d) "
                                                                  ".pragma \"nounroll\"; { ret; "
                                                                  "}\n";

typedef struct triple {
  double x[3];
} triple;

enum { PTX, CUBIN, FATBIN, FATBIN_OF_PTX, FORMS };

static void make_forms(fixture *f, hk_part out[FORMS]) {
  int capability = device_capability();
  if (capability < 80)
    skip();
  out[PTX] = ptx_part(f, "k.ptx", ptx_text);
  out[CUBIN] = assemble(f, out[PTX], capability, "");
  /* The cubin suits the device better than this PTX, which has no kernel. */
  out[FATBIN] = make_fatbin(f, "both.fatbin",
                            text_of("--compress=false %s %s",
                                    fatbin_member(ptx_part(f, "none.ptx", PTX_HEAD), 80),
                                    fatbin_member(out[CUBIN], capability)));
  out[FATBIN_OF_PTX] =
      make_fatbin(f, "ptx.fatbin", text_of("--compress=false %s", fatbin_member(out[PTX], 80)));
}

static hk_status try_entry(fixture *f, hk_part part, hk_entry entry) {
  return try_lookup(define_entry(f, source_of(part), entry), f->target, NULL);
}

static void each_form_runs_cold_and_from_disk(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  size_t nvrtc_mappings = count_mappings("libnvrtc");
  for (int i = 0; i < 2 * FORMS; i++) {
    hk_kernel *kernel =
        lookup_anew(f, i < FORMS, source_of(forms[i % FORMS]), STORING("answer"), NULL);
    assert_int_equal(run_for_int(f->target, kernel), 42);
  }
  assert_int_equal(count_mappings("libnvrtc"), nvrtc_mappings);
}

static void a_cubin_that_is_only_loaded_is_not_stored(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  reopen_on_disk(f, NULL);
  hk_source cubin = source_of(forms[CUBIN]),
            text = *TEXT_SOURCE("__global__ void answer(int *) {}");
  cubin.is_only_loaded = text.is_only_loaded = 1;
  hk_kernel *kernel = must_lookup(define_entry(f, cubin, STORING("answer")), f->target, NULL);
  assert_int_equal(run_for_int(f->target, kernel), 42);
  assert_int_equal(list_entries(f).count, 0);
  const hk_entry entry = STORING("answer");
  hk_def *refused;
  assert_fails(hk_def_create(&text, &entry, 1, &refused), HK_ERROR_INVALID, "is_only_loaded");
}

static void kernels_are_found_by_their_cpp_names(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  for (int i = 0; i < FORMS; i++) {
    hk_def *def = define_entry(f, source_of(forms[i]), STORING("ns::one"));
    assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, NULL)), 42);
    assert_ok(try_entry(f, forms[i], STORING("_Z3twoPi")));
    assert_fails(try_entry(f, forms[i], STORING("two")), HK_ERROR_SIGNATURE, "2 kernels");
    assert_fails(try_entry(f, forms[i], STORING("commented")), HK_ERROR_SIGNATURE,
                 "no kernel named 'commented'", "answer");
  }
}

static void signatures_are_checked_as_far_as_they_show(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  const hk_param i32 = HK_PARAM(int), f32 = HK_PARAM(float), f64 = HK_PARAM(double);
  const hk_param three = HK_PARAM(triple), pointer = HK_PARAM(float *);
  for (int i = 0; i < FORMS; i++) {
    assert_ok(try_entry(f, forms[i], ENTRY("mixed", i32, f32, three, pointer)));
    assert_fails(try_entry(f, forms[i], ENTRY("mixed", i32, f32, three)), HK_ERROR_SIGNATURE,
                 "4 parameters");
    assert_fails(try_entry(f, forms[i], ENTRY("mixed", i32, f64, three, pointer)),
                 HK_ERROR_SIGNATURE, "parameter 2");
    assert_fails(try_entry(f, forms[i], ENTRY("mixed", i32, f32, f64, pointer)), HK_ERROR_SIGNATURE,
                 "parameter 3", "24");
    /* A cubin tells only sizes. */
    assert_int_equal(try_entry(f, forms[i], ENTRY("mixed", f32, i32, three, pointer)),
                     i == CUBIN || i == FATBIN ? HK_OK : HK_ERROR_SIGNATURE);

    const hk_entry inferred = {"mixed", NULL, HK_PARAMS_INFERRED, NULL};
    const hk_param *params;
    size_t count;
    hk_def *def = define_entry(f, source_of(forms[i]), inferred);
    assert_ok(hk_kernel_signature(must_lookup(def, f->target, NULL), &params, &count));
    assert_int_equal(count, 4);
    assert_int_equal(params[2].size, sizeof(triple));
  }
}

static void a_large_parameter_is_measured(void **state) {
  USE_FIXTURE;
  hk_part ptx = ptx_part(f, "large.ptx",
                         ".version 8.1\n.target sm_70\n.address_size 64\n"
                         ".visible .entry large(.param .align 4 .b8 a[20000]) { ret; }\n");
  hk_source source = source_of(assemble(f, ptx, device_capability(), ""));
  for (uint32_t size = 20000; size <= 20004; size += 4) {
    hk_def *def = define_entry(f, source, ENTRY("large", {HK_KIND_STRUCT, size, 4, 0, NULL}));
    assert_int_equal(hk_def_compile(def, f->target, NULL),
                     size == 20000 ? HK_OK : HK_ERROR_SIGNATURE);
  }
}

static void a_compressed_fatbin_is_checked_when_it_loads(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  hk_part fatbin =
      make_fatbin(f, "small.fatbin",
                  text_of("--compress-all %s", fatbin_member(forms[CUBIN], device_capability())));
  /* The double cannot decompress, so it gets a plain member that claims to be compressed. */
  if (the_double) {
    fatbin = make_fatbin(f, "small.fatbin",
                         text_of("--compress=false %s", fatbin_member(forms[CUBIN], 90)));
    ((unsigned char *)fatbin.data)[16 + 41] |= 0x80;
  }
  hk_def *def = define_entry(f, source_of(fatbin), STORING("answer"));
  assert_int_equal(run_for_int(f->target, must_lookup(def, f->target, NULL)), 42);
  assert_fails(try_entry(f, fatbin, ENTRY("answer", HK_PARAM(int))), HK_ERROR_SIGNATURE,
               "parameter 1", "4 bytes", "has 8");
  assert_fails(try_entry(f, fatbin, ENTRY("answer", HK_PARAM(int *), HK_PARAM(int))),
               HK_ERROR_SIGNATURE, "parameter 2");
  assert_fails(try_entry(f, fatbin, ENTRY("mixed", HK_PARAM(int))), HK_ERROR_SIGNATURE,
               "parameter 2");
  assert_fails(try_entry(f, fatbin, STORING("absent")), HK_ERROR_SIGNATURE, "no kernel named");
  assert_fails(try_entry(f, fatbin, (hk_entry){"answer", NULL, HK_PARAMS_INFERRED, NULL}),
               HK_ERROR_SIGNATURE, "declare them");
}

static void truncated_code_never_reaches_the_driver(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  for (int i = CUBIN; i < FORMS; i++)
    for (hk_part cut = forms[i]; cut.size > 8;) {
      cut.size -= 1 + (forms[i].size - cut.size) / 4 % (cut.size - 8);
      assert_fails(try_entry(f, cut, STORING("answer")), HK_ERROR_COMPILE, cut.name, "malformed");
    }
  forms[PTX].size -= strlen("; }\n");
  assert_fails(try_entry(f, forms[PTX], STORING("answer")), HK_ERROR_COMPILE, "ends inside");
  assert_int_equal(hk_cache_stat(f->cache, HK_STAT_LOADS), 0);
}

static void wrong_formats_are_named(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  const struct {
    int form;
    hk_code_format format;
    const char *words;
  } cases[] = {{CUBIN, HK_FORMAT_FATBIN, "is a cubin"},
               {FATBIN, HK_FORMAT_CUBIN, "is a fatbin"},
               {PTX, HK_FORMAT_CUBIN, "does not start like a cubin"}};
  for (size_t i = 0; i < LENGTH(cases); i++) {
    hk_part part = forms[cases[i].form];
    part.format = cases[i].format;
    assert_fails(try_entry(f, part, STORING("answer")), HK_ERROR_COMPILE, cases[i].words);
  }
  assert_fails(try_entry(f, ptx_part(f, "source.ptx", answer_source), STORING("answer")),
               HK_ERROR_COMPILE, ".version");
  ((char *)forms[CUBIN].data)[offsetof(Elf64_Ehdr, e_machine)] = EM_X86_64;
  assert_fails(try_entry(f, forms[CUBIN], STORING("answer")), HK_ERROR_COMPILE, "CUDA device");
  hk_part bad = ptx_part(
      f, "bad.ptx",
      PTX_HEAD ".visible .entry answer(.param .u64 out) { " DOUBLE_BAD_INSTRUCTION "; }\n");
  assert_fails(try_entry(f, bad, STORING("answer")), HK_ERROR_COMPILE, "CUDA_ERROR_INVALID_PTX");
}

static void wrong_architectures_are_named(void **state) {
  USE_FIXTURE;
  hk_part forms[FORMS];
  make_forms(f, forms);
  hk_target *older = open_target(f, "cuda,arch=sm_75"), *newer = open_target(f, "cuda,arch=sm_200");
  for (int i = 0; i < FORMS; i++) {
    hk_def *def = define_entry(f, source_of(forms[i]), STORING("answer"));
    assert_fails(hk_def_compile(def, older, NULL), HK_ERROR_COMPILE, "for sm_", "device is sm_75");
    if (i != FATBIN)
      assert_int_equal(hk_def_compile(def, newer, NULL), i == CUBIN ? HK_ERROR_COMPILE : HK_OK);
  }
  hk_part specific = ptx_part(f, "a.ptx", ".version 8.0\n.target sm_90a, debug\n");
  assert_fails(hk_def_compile(define_entry(f, source_of(specific), STORING("k")), newer, NULL),
               HK_ERROR_COMPILE, "sm_90a");
  hk_target_close(older);
  hk_target_close(newer);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CUDA_TEST(each_form_runs_cold_and_from_disk),
      CUDA_TEST(a_cubin_that_is_only_loaded_is_not_stored),
      CUDA_TEST(kernels_are_found_by_their_cpp_names),
      CUDA_TEST(signatures_are_checked_as_far_as_they_show),
      CUDA_TEST(a_large_parameter_is_measured),
      CUDA_TEST(a_compressed_fatbin_is_checked_when_it_loads),
      CUDA_TEST(truncated_code_never_reaches_the_driver),
      CUDA_TEST(wrong_formats_are_named),
      CUDA_TEST(wrong_architectures_are_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
