/* The include scanner's reading of one file. */
#include <string.h>

#include "compile/directives.h"
#include "support/support.h"

/* The directives as "q:name a:name n:name", then "computed", "time" and "paths" where they hold. */
static const char *summary(const char *text) {
  hk_directives found = {0};
  assert_ok(hk_directives_parse(text, strlen(text), &found));
  const char *out = "";
  for (size_t i = 0; i < found.count; i++)
    out = text_of("%s %c:%s", out, "?qan"[found.items[i].how], found.items[i].name);
  out = text_of("%s%s%s%s", out, found.computed ? " computed" : "", found.uses_time ? " time" : "",
                found.uses_paths ? " paths" : "");
  hk_directives_free(&found);
  return out + (*out == ' ');
}

#define EXPECT(text, wanted) assert_string_equal(summary(text), wanted)

static void every_spelling_of_an_include_is_seen(void **state) {
  (void)state;
  EXPECT("#include <a.h>\n#include \"b c.h\"", "a:a.h q:b c.h");
  EXPECT("\xef\xbb\xbf#include<a.h>\r\n \t#\fimport\"b\"\r#include <c>", "a:a.h q:b a:c");
  EXPECT("/* one\n two */ # /**/ include /*\n*/ <a.h> // <b.h>", "a:a.h");
  EXPECT("#inc\\\nlude \\\r\n<a\\\n.h>", "a:a.h");
  EXPECT("#inc\\  \nlude <a.h>", "a:a.h");
  EXPECT("%:include <a.h>", "a:a.h");
  EXPECT("?\?=include <a.h>", "a:a.h");
  EXPECT("#include <sys/*.h>\n#include \"b\\\"\n", "a:sys/*.h q:b\\");
  EXPECT("#if 0\n#include <dead.h>\n#endif", "a:dead.h");
  EXPECT("#include_next <a.h>\n#include_next \"b.h\"", "n:a.h q:b.h n:b.h");
}

/* A first pass reads 16 bytes at a time, and dismisses text in which it finds no clue. */
static void a_lone_clue_is_seen_at_every_offset(void **state) {
  (void)state;
  const char *cases[][2] = {{"#include <a>", "a:a"},     {"#import <a>", "a:a"},
                            {"#embed <a>", "computed"},  {"\".INCBIN\"", "computed"},
                            {"#in\\\nclude <a>", "a:a"}, {"#in?\?/\nclude <a>", "a:a"},
                            {"__DATE__", "time"},        {"__TIME__", "time"},
                            {"__FILE__", "paths"},       {"__BASE_FILE__", "paths"}};
  for (int before = 0; before < 34; before++) {
    for (size_t i = 0; i < LENGTH(cases); i++)
      EXPECT(text_of("%*s%s", before, "", cases[i][0]), cases[i][1]);
    const char *once = text_of("%*s#pragma once", before, "");
    hk_directives found = {0};
    assert_ok(hk_directives_parse(once, strlen(once), &found));
    require(found.has_once);
    hk_directives_free(&found);
  }
}

static void nothing_before_it_hides_an_include(void **state) {
  (void)state;
  const char *lines[] = {"char *s = \"/*\";",
                         "char *s = \"\\\"/*\";",
                         "char c = '\"'; char *s = \"/*\";",
                         "// /*",
                         "#error don't /*",
                         "int n = 1'000; char *s = \"'/*\";",
                         "auto s = R\"x(\" /* )\" )x\";",
                         "/* caf\xe9 \\*/"};
  for (size_t i = 0; i < LENGTH(lines); i++)
    EXPECT(text_of("%s\n#include <a.h>\n/* */", lines[i]), "a:a.h");
}

static void comments_and_strings_are_not_code(void **state) {
  (void)state;
  EXPECT("/*\n# include the header here, __TIME__\n*/", "");
  EXPECT("// \\\n#include NAME", "");
  EXPECT("auto s = R\"(#include NAME)\"; puts(\"__FILE__\");", "");
  EXPECT("int has_include(int MY__TIME__); x # include <a.h>", "");
}

static void what_compilers_read_differently_is_read_in_every_way(void **state) {
  (void)state;
  const char *lines[] = {"#warning see include/*.h", "// a blank follows \\ ", "puts(R\"(\");",
                         "F(1'a/*')", "// ?\?/\n#warning /*"};
  for (size_t i = 0; i < LENGTH(lines); i++)
    EXPECT(text_of("#include <a.h>\n%s\n#include <b.h>\n/* )\" */", lines[i]), "a:a.h a:b.h");
}

static void tests_for_a_file_count(void **state) {
  (void)state;
  EXPECT("#if defined __has_include && __has_include (<a.h>) || __has_include(\"b.h\")",
         "a:a.h q:b.h");
  EXPECT("#ifdef __has_include\n#elif __has_include_next(<a.h>)", "n:a.h");
  EXPECT("#define __has_include(x) 0\n#define HAVE_A __has_include(<a.h>)", "a:a.h");
  EXPECT("#define LIB_HAS_INCLUDE(x) __has_include(x)\n#if LIB_HAS_INCLUDE(<a.h>)", "a:a.h");
}

static void what_needs_macros_expanded_is_computed(void **state) {
  (void)state;
  const char *texts[] = {"#include NAME",
                         "#include /* */ JOIN(a, b)",
                         "#if __has_include(NAME)",
                         "#define HAVE(x) __has_include(x)",
                         "#define HAVE __has_include",
                         "#if LIB_HAS_INCLUDE(NAME)",
                         "#define HAS_INCLUDE_A __has_include(NAME)",
                         "#define LIB_HAS_INCLUDE(x) __has_include(JOIN(lib, x))",
                         "#define LIB_HAS_INCLUDE(x) __has_include_next(x)",
                         "#if APPLY(__has_include, <a.h>)",
                         "\xff\xfe#",
                         "__asm__(\".INCLUDE\\t\\\"macros.s\\\"\");",
                         "#embed \"data.bin\"",
                         "__asm__(\".incbin \\\"data.bin\\\"\");"};
  for (size_t i = 0; i < LENGTH(texts); i++)
    EXPECT(texts[i], "computed");
  EXPECT("#define HAVE __has_include(\"a.h\")", "q:a.h computed");
  EXPECT("#define HAVE(x) __has_include(<x>)", "a:x computed");
  EXPECT("#define BUILT __DATE__", "time");
  EXPECT("puts(__FI\\\nLE__);", "paths");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_spelling_of_an_include_is_seen),
      cmocka_unit_test(a_lone_clue_is_seen_at_every_offset),
      cmocka_unit_test(nothing_before_it_hides_an_include),
      cmocka_unit_test(comments_and_strings_are_not_code),
      cmocka_unit_test(what_compilers_read_differently_is_read_in_every_way),
      cmocka_unit_test(tests_for_a_file_count),
      cmocka_unit_test(what_needs_macros_expanded_is_computed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
