/* The lock, and the objects behind handles. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "cuda/double/double.h"

double_state double_control;
double_tracer_fn *double_tracer;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static object *all[KINDS], *dead_ones[KINDS];
static unsigned long last_serial;
static pid_t owner;

__attribute__((constructor)) static void note_owner(void) {
  owner = getpid();
}

CUresult double_lock(void) {
  if (getpid() != owner) {
    double_control.calls_after_fork++;
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  pthread_mutex_lock(&mutex);
  int *fail_in = &double_control.settings.fail_in;
  return *fail_in > 0 && --*fail_in == 0 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult double_unlock(CUresult result) {
  if (getpid() == owner)
    pthread_mutex_unlock(&mutex);
  return result;
}

CUresult double_misuse(CUresult result, const char *what) {
  double_control.misuses++;
  double_control.last_misuse = what;
  return result;
}

object *double_create(object_kind kind, object *context) {
  object *made = dead_ones[kind];
  if (made) {
    dead_ones[kind] = made->next_dead;
  } else {
    if (!(made = malloc(sizeof *made)))
      return NULL;
    made->next = all[kind];
    all[kind] = made;
  }
  *made = (object){
      .next = made->next, .kind = kind, .live = true, .serial = ++last_serial, .context = context};
  double_control.modules += kind == MODULE;
  double_control.allocations += kind == MEMORY;
  double_control.graphs += kind == GRAPH && context;
  return made;
}

void double_destroy(object *dead) {
  if (!dead->live)
    return;
  dead->live = false;
  if (dead->kind == CONTEXT)
    for (int kind = MODULE; kind < KINDS; kind++)
      for (object *owned = all[kind]; owned; owned = owned->next)
        if (owned->context == dead)
          double_destroy(owned);
  for (object *f = dead->as_module.functions; f; f = f->as_function.sibling)
    double_destroy(f);
  for (object *memory = dead->kind == MODULE ? all[MEMORY] : NULL; memory; memory = memory->next)
    if (memory->as_memory.module == dead)
      double_destroy(memory);
  double_control.modules -= dead->kind == MODULE;
  double_control.allocations -= dead->kind == MEMORY && !dead->as_memory.module;
  double_control.graphs -= dead->kind == GRAPH && dead->context;
  free(dead->bytes);
  dead->bytes = NULL;
  if (!dead->as_context.is_primary) {
    dead->next_dead = dead_ones[dead->kind];
    dead_ones[dead->kind] = dead;
  }
}

CUresult double_destroy_handle(void *handle, object_kind kind) {
  if (!double_is(handle, kind))
    return double_misuse(CUDA_ERROR_INVALID_HANDLE, "destroyed a dead stream or graph");
  double_destroy(handle);
  return CUDA_SUCCESS;
}

object *double_objects(object_kind kind) {
  return all[kind];
}

bool double_is(const void *handle, object_kind kind) {
  const object *candidate = handle;
  return candidate && candidate->kind == kind && candidate->live;
}
