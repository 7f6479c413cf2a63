/* The version of these headers. <hkcache/hk.h> includes this file. */
#ifndef HKCACHE_VERSION_H
#define HKCACHE_VERSION_H

/* The build and the packages read the version from these three numbers. The first is also the
 * number in the libraries' sonames. */
#define HK_VERSION_MAJOR 1
#define HK_VERSION_MINOR 1
#define HK_VERSION_PATCH 0

/* Makes one number of a version, for a comparison such as `#if HK_VERSION >= HK_VERSION_OF(1, 2,
 * 0)`. */
#define HK_VERSION_OF(major, minor, patch) (1000000 * (major) + 1000 * (minor) + (patch))
/* The version of these headers as such a number. */
#define HK_VERSION HK_VERSION_OF(HK_VERSION_MAJOR, HK_VERSION_MINOR, HK_VERSION_PATCH)

#define HK_QUOTE_NOW_(text) #text
#define HK_QUOTE_(text) HK_QUOTE_NOW_(text)
/* The version of these headers as text, such as "1.2.0". */
#define HK_VERSION_STRING                                                                          \
  HK_QUOTE_(HK_VERSION_MAJOR) "." HK_QUOTE_(HK_VERSION_MINOR) "." HK_QUOTE_(HK_VERSION_PATCH)

#endif
