/* Lays the call trees of a benchmark's two results over each other. */
#include "gate.h"

#include <stdlib.h>
#include <string.h>

#include "../command.h"

static const char *string_at(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

static double number_at(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

static gate_call *child_of(gate_calls *calls, gate_call *parent, const json_t *item) {
  gate_call **link = &parent->first_child;
  while (*link && strcmp((*link)->function, string_at(item, "function")) != 0)
    link = &(*link)->next_sibling;
  if (!*link) {
    *link = &calls->items[calls->count++];
    const char *object = string_at(item, "object");
    **link = (gate_call){.function = string_at(item, "function"),
                         .object = object ? object : parent->object,
                         .source = string_at(item, "source"),
                         .called_at = string_at(item, "called_at"),
                         .parent = parent,
                         .is_system = json_is_true(json_object_get(item, "system"))};
  }
  return *link;
}

static void add_side(gate_calls *calls, const json_t *list, gate_side side) {
  calls->has_side[side] = json_array_size(list) > 0;
  gate_call *call = calls->items;
  size_t depth = 0; /* of a child of `call` */
  for (size_t i = 0; i < json_array_size(list); i++, depth++) {
    const json_t *item = json_array_get(list, i);
    for (; call->parent && depth > (size_t)number_at(item, "depth"); depth--)
      call = call->parent;
    call = child_of(calls, call, item);
    call->is_on[side] = true;
    const double self[GATE_METRICS] = {number_at(item, "self"), number_at(item, "self_bytes")};
    for (int metric = 0; metric < GATE_METRICS; metric++) {
      call->self[side][metric] += self[metric];
      for (gate_call *outer = call; outer; outer = outer->parent)
        outer->total[side][metric] += self[metric];
    }
  }
}

bool gate_calls_merge(const gate_result *before, const gate_result *now, gate_calls *out) {
  const json_t *old = before ? json_object_get(before->entry, "functions") : NULL;
  const json_t *new = now ? json_object_get(now->entry, "functions") : NULL;
  out->items = calloc(json_array_size(old) + json_array_size(new) + 1, sizeof *out->items);
  if (!out->items)
    return COMMAND_FAIL("out of memory");
  out->count = 1;
  add_side(out, new, GATE_NOW);
  add_side(out, old, GATE_BEFORE);
  return true;
}
