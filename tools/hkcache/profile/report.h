/* The three forms of a report. Each complains if memory runs out; the caller checks the stream. */
#ifndef HK_COMMAND_PROFILE_REPORT_H
#define HK_COMMAND_PROFILE_REPORT_H

#include <stdio.h>

#include "findings.h"

bool report_text(const profile *p, FILE *to);
bool report_json(const profile *p, FILE *to);
bool report_html(const profile *p, FILE *to);

/* The page's pictures. False if memory runs out. */
bool report_timelines(const profile *p, FILE *to);
bool report_histograms(const profile *p, FILE *to);

#endif
