/* Reading arguments before the kernel's signature is known: arrays decide the target and the
 * stream, and the target decides the signature. */
#ifndef HK_PYTHON_ARRAYS_H
#define HK_PYTHON_ARRAYS_H

#include "core.h"
#include "dlpack.h"

/* _elements.py has the same numbers as the enums here. */

/* A type of element is 5 times its DLPack code plus the logarithm of its size, or one of these. */
enum { HKPY_UNTYPED = 62, HKPY_OTHER_ELEMENT = 63 };

typedef enum hkpy_form { HKPY_PLAIN, HKPY_INTEGER, HKPY_REAL, HKPY_ARRAY } hkpy_form;

/* Why an array is refused. */
typedef enum hkpy_flaw {
  HKPY_SOUND,
  HKPY_STRIDED,
  HKPY_MISALIGNED,
  HKPY_CONJUGATE,
  HKPY_UNREADABLE,
  HKPY_OFFSET,
  HKPY_READ_ONLY,
  HKPY_ELSEWHERE
} hkpy_flaw;

typedef struct hkpy_argument {
  uint8_t form;
  bool has_buffer;
  /* The rest is for arrays. */
  uint8_t place, element, flaw;
  bool is_read_only;
  intptr_t device; /* as in hkpy_target, or -1 if any will do */
  void *address;
  Py_buffer buffer;
} hkpy_argument;

/* What the arrays of a launch or a batch say about its stream. Libraries that have a current stream
 * are asked only when the work is queued. */
typedef struct hkpy_streams {
  const dl_exchange *exchange;
  PyObject *ask_cupy; /* borrowed for good */
  void *named;
  bool has_named, differ;
} hkpy_streams;

/* What the arrays of a launch say about its target and stream. Begin with zeros. */
typedef struct hkpy_survey {
  const hkpy_argument *on_device; /* the first array on a known CUDA device */
  hkpy_target *target;            /* the first that an array named */
  uint8_t places; /* a bit for each hkpy_place with an array; an Address is HKPY_ANYWHERE */
  hkpy_streams streams;
} hkpy_survey;

bool hkpy_arrays_init(void);
/* NULL unless the capsule offers version 1 with views. The table lasts as long as the process. */
const dl_exchange *hkpy_exchange_in(PyObject *capsule);
/* Fills `out`, also after a failure. If `out->has_buffer`, the caller releases the buffer. */
bool hkpy_argument_read(PyObject *value, hkpy_survey *survey, hkpy_argument *out);

/* ---- streams.c ---- */

void hkpy_streams_name(hkpy_streams *streams, void *stream);
void hkpy_streams_merge(hkpy_streams *into, const hkpy_streams *from);
bool hkpy_streams_reconcile(const hkpy_streams *streams, const hkpy_target *target, PyObject *who,
                            void **out);

/* The stream that all the arrays agree on. `who` is a kernel's name, or NULL for a batch. */
static inline bool hkpy_streams_choose(const hkpy_streams *streams, const hkpy_target *target,
                                       PyObject *who, void **out) {
  if (HKPY_LIKELY(streams->exchange && !streams->ask_cupy && !streams->has_named &&
                  !streams->differ))
    return streams->exchange->current_stream(DL_CUDA, (int32_t)target->device, out) == 0;
  return hkpy_streams_reconcile(streams, target, who, out);
}

/* A stream that the caller gave. */
typedef struct hkpy_stream {
  void *handle;
  hkpy_place place;
  hkpy_target *target; /* of an OpenCL queue; otherwise NULL */
} hkpy_stream;

bool hkpy_stream_read(PyObject *value, hkpy_stream *out);
bool hkpy_stream_check(const hkpy_stream *stream, const hkpy_target *target);

#endif
