/* Finding CUPTI and subscribing to it. It is opened at run time, so that a program without it still
 * runs. */
#ifndef HK_PROBE_CUDA_CUPTI_H
#define HK_PROBE_CUDA_CUPTI_H

#if __has_include(<cupti.h>)
#define PROBE_HAS_CUPTI 1

#include <cupti.h>
#include <stdbool.h>

enum { CUPTI_MAX_FUNCTIONS = 2048 }; /* in one domain, with room for later releases */

typedef struct cupti {
  CUpti_SubscriberHandle subscriber;
  __typeof__(cuptiEnableCallback) *enable;
  __typeof__(cuptiGetCallbackName) *name_of;
} cupti;

/* On failure, it leaves a note that says why. */
bool cupti_subscribe(CUpti_CallbackFunc callback, cupti *out);

#endif
#endif
