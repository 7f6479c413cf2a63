/* Folds the sites of a profile into a tree of functions and a table of objects, for a result. */
#include "symbols.h"

#include <stdlib.h>
#include <string.h>

#include "base/escape.h"

/* Lighter functions are folded into their callers, which keeps a baseline small. */
#define MAX_FUNCTIONS 250

/* A function as reached through one chain of calls. Node 0 is above all of them. */
typedef struct node {
  const char *function; /* NULL for code that has no name */
  const char *object, *called_at;
  size_t parent, first_child, next_sibling;
  bool is_inlined, is_system;
  uint64_t steps, bytes;
  uint64_t weight; /* the steps and bytes of itself and of all beneath it */
  json_t *lines;   /* from source lines to their own steps and bytes */
} node;

/* Where a site belongs. */
typedef struct place {
  size_t function; /* the one that was really called */
  size_t leaf;     /* that, or the innermost of those inlined in it */
  const char *source;
} place;

typedef struct tree {
  const hk_bench_profile *profile;
  node *nodes;
  size_t count, capacity;
  bool failed;
} tree;

static bool is_system_object(const char *name) {
  static const char *const prefixes[] = {"libc.so",      "libm.so",    "libpthread.so",
                                         "libstdc++.so", "libc++",     "libgcc_s",
                                         "ld-linux",     "linux-vdso", "libatomic"};
  for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
    if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
      return true;
  return false;
}

static bool is_node(const node *n, const char *function, const char *object) {
  return n->object && strcmp(n->object, object) == 0 &&
         (n->function && function ? strcmp(n->function, function) == 0 : n->function == function);
}

/* Gives node 0 if out of memory. */
static size_t child_of(tree *t, size_t parent, node wanted) {
  size_t last = 0;
  for (size_t i = t->nodes[parent].first_child; i; last = i, i = t->nodes[i].next_sibling)
    if (is_node(&t->nodes[i], wanted.function, wanted.object))
      return i;
  if (t->count == t->capacity) {
    node *nodes = reallocarray(t->nodes, t->capacity * 2, sizeof *nodes);
    t->failed |= !nodes;
    if (!nodes)
      return 0;
    t->nodes = nodes;
    t->capacity *= 2;
  }
  wanted.parent = parent;
  wanted.is_system |= is_system_object(wanted.object);
  t->nodes[t->count] = wanted;
  *(last ? &t->nodes[last].next_sibling : &t->nodes[parent].first_child) = t->count;
  return t->count++;
}

/* `from` is the place of the site that led to this one. */
static place find_place(tree *t, const hk_bench_cost *cost, place from,
                        const hk_bench_location *location) {
  const char *object = t->profile->objects[cost->object].name;
  const node *before = &t->nodes[from.leaf];
  /* Code without a name, such as a stub of the PLT, is part of its caller in the same object. */
  if (location->count == 0 && before->object && strcmp(before->object, object) == 0)
    return from;

  const hk_bench_frame *frame = location->count ? location->frames : &(hk_bench_frame){0};
  place found = {from.function, 0, frame->source};
  /* A jump to another function is a tail call. */
  if (cost->is_entry || !is_node(&t->nodes[from.function], frame->function, object))
    found.function = child_of(t, from.leaf,
                              (node){.function = frame->function,
                                     .object = object,
                                     .called_at = from.source,
                                     .is_system = frame->is_system});
  found.leaf = found.function;
  for (size_t i = 1; i < location->count; i++) {
    found.leaf = child_of(t, found.leaf,
                          (node){.function = frame[i].function,
                                 .object = object,
                                 .called_at = frame[i - 1].source,
                                 .is_inlined = true,
                                 .is_system = frame[i].is_system});
    found.source = frame[i].source;
  }
  return found;
}

static void charge(tree *t, place at, const hk_bench_cost *cost) {
  node *n = &t->nodes[at.leaf];
  n->steps += cost->steps;
  n->bytes += cost->bytes;
  if (!at.source)
    return;
  if (!n->lines)
    n->lines = json_object();
  json_int_t sum = json_integer_value(json_object_get(n->lines, at.source)) +
                   (json_int_t)(cost->steps + cost->bytes);
  t->failed |= json_object_set_new(n->lines, at.source, json_integer(sum)) != 0;
}

static void grow(tree *t, hk_bench_symbols *symbols, place *places) {
  const hk_bench_profile *profile = t->profile;
  for (size_t i = 0; i < profile->cost_count && !t->failed; i++) {
    const hk_bench_cost *cost = &profile->costs[i];
    if (cost->is_outermost && profile->has_own_loop)
      continue;
    hk_bench_location location;
    t->failed |= !hk_bench_symbols_locate(symbols, &profile->objects[cost->object], cost->address,
                                          &location);
    places[i] =
        find_place(t, cost, cost->is_outermost ? (place){0} : places[cost->from], &location);
    charge(t, places[i], cost);
  }
}

static int heaviest_first(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a < b) - (a > b);
}

/* A node that is folded away ends with no weight. Children come after their parents. */
static void prune(tree *t) {
  uint64_t *weights = calloc(t->count, sizeof *weights);
  t->failed |= !weights;
  if (!weights)
    return;
  for (size_t i = t->count - 1; i > 0; i--) {
    node *n = &t->nodes[i];
    weights[i] = n->weight += n->steps + n->bytes;
    t->nodes[n->parent].weight += n->weight;
  }
  qsort(weights, t->count, sizeof *weights, heaviest_first);
  uint64_t too_light = t->count > MAX_FUNCTIONS ? weights[MAX_FUNCTIONS] : 0;
  free(weights);
  for (size_t i = t->count - 1; i > 0; i--) {
    node *n = &t->nodes[i];
    if (n->weight > too_light || n->parent == 0)
      continue;
    t->nodes[n->parent].steps += n->steps;
    t->nodes[n->parent].bytes += n->bytes;
    n->weight = 0;
  }
}

/* ---- JSON ---- */

static void set(tree *t, json_t *object, const char *key, json_t *value) {
  t->failed |= json_object_set_new(object, key, value) != 0;
}

/* Six digits are plenty for a part of a count, and keep its line short. */
static json_t *short_number(double value) {
  double scale = 1;
  while (value > 0 && value * scale < 1e5)
    scale *= 10;
  return json_real(value > 0 && value < 1e15 ? (double)(int64_t)(value * scale + 0.5) / scale
                                             : value);
}

/* Code without a name is called after its object, in brackets. */
static json_t *object_text(const char *name, bool is_function) {
  char *valid = hk_utf8_escape_invalid(name);
  json_t *text = !valid                        ? NULL
                 : is_function && *name != '(' ? json_sprintf("(%s)", valid)
                                               : json_string(valid);
  free(valid);
  return text;
}

static const char *heaviest_line(json_t *lines) {
  const char *line = NULL, *best = NULL;
  json_t *weight = NULL;
  json_object_foreach(lines, line, weight) {
    if (!best || json_integer_value(weight) > json_integer_value(json_object_get(lines, best)))
      best = line;
  }
  return best;
}

static void list_children(tree *t, size_t parent, int depth, json_t *list) {
  for (size_t i = t->nodes[parent].first_child; i; i = t->nodes[i].next_sibling) {
    const node *n = &t->nodes[i];
    if (!n->weight)
      continue;
    json_t *item = json_pack("{si}", "depth", depth);
    set(t, item, "function", n->function ? json_string(n->function) : object_text(n->object, true));
    set(t, item, "self", short_number(hk_bench_mean(n->steps, t->profile->iterations)));
    if (n->bytes)
      set(t, item, "self_bytes", short_number(hk_bench_mean(n->bytes, t->profile->iterations)));
    if (n->lines)
      set(t, item, "source", json_string(heaviest_line(n->lines)));
    if (n->called_at)
      set(t, item, "called_at", json_string(n->called_at));
    if (!parent || strcmp(n->object, t->nodes[parent].object) != 0)
      set(t, item, "object", object_text(n->object, false));
    if (n->is_inlined)
      set(t, item, "inlined", json_true());
    if (n->is_system)
      set(t, item, "system", json_true());
    t->failed |= json_array_append_new(list, item) != 0;
    list_children(t, i, depth + 1, list);
  }
}

static uint64_t steps_in(const hk_bench_profile *profile, const char *object) {
  uint64_t steps = 0;
  for (size_t i = 0; profile && i < profile->cost_count; i++)
    if (strcmp(profile->objects[profile->costs[i].object].name, object) == 0)
      steps += profile->costs[i].steps;
  return steps;
}

static json_t *list_objects(tree *t) {
  const hk_bench_profile *profile = t->profile;
  json_t *objects = json_object();
  for (size_t i = 0; i < profile->object_count; i++) {
    const char *name = profile->objects[i].name;
    uint64_t steps = steps_in(profile, name), empty = steps_in(profile->empty, name);
    if (steps <= empty)
      continue;
    json_t *key = object_text(name, false);
    set(t, objects, json_string_value(key),
        json_real(hk_bench_mean(steps - empty, profile->iterations)));
    json_decref(key);
  }
  return objects;
}

bool hk_bench_profile_describe(const hk_bench_profile *profile, hk_bench_symbols *symbols,
                               json_t *result) {
  tree t = {profile, calloc(1, sizeof(node)), 1, 1, false};
  place *places = calloc(profile->cost_count + 1, sizeof *places);
  t.failed = !t.nodes || !places;
  if (!t.failed)
    grow(&t, symbols, places);
  if (!t.failed)
    prune(&t);
  if (!t.failed) {
    const hk_bench_figures *figures = &profile->figures;
    set(&t, result, "rep_bytes", json_real(figures->rep_bytes));
    if (figures->least != figures->most) {
      set(&t, result, "least", json_real(figures->least));
      set(&t, result, "most", json_real(figures->most));
    }
    if (json_array_size(profile->excluded))
      set(&t, result, "excluded", json_incref(profile->excluded));
    set(&t, result, "objects", list_objects(&t));
    if (profile->empty)
      set(&t, result, "empty_loop", json_real(profile->empty->figures.instructions));
    json_t *list = json_array();
    list_children(&t, 0, 0, list);
    set(&t, result, "functions", list);
  }
  for (size_t i = 0; t.nodes && i < t.count; i++)
    json_decref(t.nodes[i].lines);
  free(t.nodes);
  free(places);
  return !t.failed;
}
