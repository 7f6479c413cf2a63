/* Names and source lines for addresses, from libdw. That library and the C++ demangler are loaded
 * on demand, so a program that counts runs without them, and its results then name only objects. */
#ifndef HK_BENCH_SYMBOLS_H
#define HK_BENCH_SYMBOLS_H

#include "internal.h"

enum { HK_MAX_INLINED = 32 };

typedef struct hk_bench_frame {
  const char *function;
  const char *source; /* such as "src/step.c:12", or NULL */
  bool is_system;     /* it comes from a system header, or from the C++ library's templates */
} hk_bench_frame;

/* The function that holds an address, and then those that are inlined there, from the outside in.
 */
typedef struct hk_bench_location {
  size_t count; /* 0 if the object has no name for it */
  hk_bench_frame frames[HK_MAX_INLINED];
} hk_bench_location;

/* NULL if out of memory. */
hk_bench_symbols *hk_bench_symbols_create(void);
void hk_bench_symbols_destroy(hk_bench_symbols *self);
/* The strings are valid UTF-8, and last as long as `self`. False if out of memory. */
bool hk_bench_symbols_locate(hk_bench_symbols *self, const hk_bench_object *object,
                             uintptr_t address, hk_bench_location *out);

#endif
