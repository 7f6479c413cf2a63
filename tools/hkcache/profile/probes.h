/* Having the drivers load the probes into the program; see observe/profile/probes.h. */
#ifndef HK_COMMAND_PROFILE_PROBES_H
#define HK_COMMAND_PROFILE_PROBES_H

#include "profile.h"

/* Names the probes that exist in the environment, and keeps what the user has named there.
 * Complains on failure. */
bool probes_install(void);
/* After the run: notes each probe that does not exist, if it may have been needed. */
void probes_note_missing(profile *p);

#endif
