#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

typedef struct worker {
  pthread_t thread;
  pthread_barrier_t *start;
  void (*body)(int index, void *shared);
  void *shared;
  int index;
} worker;

static void *work(void *argument) {
  worker *self = argument;
  pthread_barrier_wait(self->start);
  self->body(self->index, self->shared);
  return NULL;
}

void run_threads(int count, void (*body)(int index, void *shared), void *shared) {
  worker *workers = calloc((size_t)count, sizeof *workers);
  require(workers);
  pthread_barrier_t start;
  pthread_barrier_init(&start, NULL, (unsigned)count);
  for (int i = 0; i < count; i++) {
    workers[i] = (worker){.start = &start, .body = body, .shared = shared, .index = i};
    assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < count; i++)
    pthread_join(workers[i].thread, NULL);
  pthread_barrier_destroy(&start);
  free(workers);
}

/* A thread that has gone counts as asleep. */
static bool is_awake(long thread) {
  char path[64], line[128] = "";
  snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread);
  FILE *file = fopen(path, "re");
  if (!file)
    return false;
  const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
  fclose(file);
  return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

static bool is_another_thread_awake(void) {
  DIR *threads = opendir("/proc/self/task");
  require(threads);
  bool found = false;
  for (const struct dirent *entry; !found && (entry = readdir(threads));) {
    long thread = strtol(entry->d_name, NULL, 10);
    found = thread && thread != gettid() && is_awake(thread);
  }
  closedir(threads);
  return found;
}

pid_t fork_when_quiet(void) {
  for (int pauses = 0; test_is_sanitized() && is_another_thread_awake(); pauses++) {
    if (pauses == 60000)
      test_stop(__FILE__, __LINE__, "another thread has been busy for a minute");
    usleep(1000);
  }
  return fork();
}
