#include "trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_DELAY_MS = 500, REDRAW_MS = 100 };

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Not through stdio, whose lock the counted code may hold. That code's errno is kept too. */
static void draw(hk_bench_progress *progress, const char *line) {
  int error = errno;
  progress->is_shown = write(STDERR_FILENO, line, strlen(line)) > 0;
  errno = error;
}

void hk_bench_progress_begin(hk_bench_progress *progress) {
  const char *terminal = getenv("TERM");
  progress->is_wanted = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
  progress->due_ms = now_ms() + FIRST_DELAY_MS;
}

void hk_bench_progress_show(hk_bench_progress *progress, int run, uint64_t instructions) {
  if (!progress->is_wanted || now_ms() < progress->due_ms)
    return;
  progress->due_ms = now_ms() + REDRAW_MS;
  char line[96];
  snprintf(line, sizeof line, "\rcounting: run %d of %d, %" PRIu64 " thousand instructions\033[K",
           run + 1, HK_RUN_COUNT, instructions / 1000);
  draw(progress, line);
}

void hk_bench_progress_end(hk_bench_progress *progress) {
  if (progress->is_shown)
    draw(progress, "\r\033[K");
}
