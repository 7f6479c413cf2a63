/* The list of files that a compiler writes for make. */
#ifndef HK_BACKENDS_HOST_RULE_H
#define HK_BACKENDS_HOST_RULE_H

#include "base/strings.h"

/* Appends the files that the first rule of a makefile, as -MD writes it, depends on. */
void hk_rule_read(const char *rule, hk_strings *out);

#endif
