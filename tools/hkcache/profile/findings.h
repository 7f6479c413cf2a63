/* Findings: advice on what a profiled program should change. The functions that return bool return
 * false if memory runs out. */
#ifndef HK_COMMAND_PROFILE_FINDINGS_H
#define HK_COMMAND_PROFILE_FINDINGS_H

#include "profile.h"

typedef struct finding_kind {
  const char *name; /* programs parse it */
  const char *title, *remedy, *rule;
} finding_kind;

typedef struct finding {
  const finding_kind *kind;
  hk_text message;
  hk_strings kernels;
  hk_strings flags;   /* of a flag with many values: each of them, whole */
  uint64_t count, ns; /* of what the message is about */
  uint64_t saving_ns; /* what the remedy would save, by estimate; it ranks findings */
} finding;

bool findings_make(profile *p);
void finding_free(finding *f);

/* ---- For the rules ---- */

/* Turns a rule's threshold into a string, for its description. */
#define FINDING_NUMBER(macro) FINDING_QUOTE(macro)
#define FINDING_QUOTE(text) #text

/* Takes the finding over, and leaves out one whose count is 0. */
bool finding_keep(profile *p, finding *f);
/* Adds the row's kernel to those of the finding, unless it has it or has very many. */
void finding_add_kernel(finding *f, const profile_row *row);
/* Appends "a, b and 3 more" to the message. */
void finding_list(finding *f, const hk_strings *names);
/* Whether the device needs hardly longer for the kernel than the host for its launch. */
bool finding_is_launch_bound(const profile_row *row);

/* A small kernel takes about this long in a CUDA graph: the gap between two of its nodes. */
enum { FINDING_NODE_NS = 1200 };

bool findings_of_calls(profile *p);
bool findings_of_flags(profile *p);
bool findings_of_lateness(profile *p);
bool findings_of_repeats(profile *p);

#endif
