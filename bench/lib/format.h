/* The layout of a file of results, which `hkcache gate --update` writes too. */
#ifndef HK_BENCH_FORMAT_H
#define HK_BENCH_FORMAT_H

#include <jansson.h>

#define HK_BENCH_FORMAT_KEY "hk_bench_format"
#define HK_BENCH_FORMAT_VERSION 2

/* The document as text for the caller to free, with one line for each figure and for each function,
 * so that a diff shows just those that changed. NULL if out of memory. */
char *hk_bench_format(json_t *document);

#endif
