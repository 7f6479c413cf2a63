/* What changed between two JSON reports. */
#ifndef HK_COMMAND_PROFILE_COMPARE_H
#define HK_COMMAND_PROFILE_COMPARE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* The comparison, as --json gives it. Complains and returns NULL on failure. */
json_t *compare_read(const char *before_path, const char *after_path);
/* Lays it out for a terminal. Complains if memory runs out; the caller checks the stream. */
bool compare_print(const json_t *comparison, FILE *to);

#endif
