/* Finds the functions to look at first.
 *
 * A function's own instructions are a poor guide: a new call of snprintf would put some helper deep
 * in the C library on top. So each call's cost is charged to an owner. That is the call itself,
 * except that system code belongs to its caller's owner, and so does a new function beneath another
 * new one, or a vanished one beneath another. */
#include "gate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../command.h"

/* A smaller change would be printed as 0.00. */
#define LEAST_CHANGE 0.005

/* What is known of one call. Positions are those of the calls. */
typedef struct account {
  size_t first;            /* the first call of the same function */
  size_t owner;            /* 0 for none */
  size_t through;          /* the owner's child that this call lies beneath, or 0 */
  bool is_on[GATE_SIDES];  /* in the first call: whether any call of the function is */
  double cost[GATE_SIDES]; /* in an owner, and in a call that others are charged through */
} account;

static double change_of(const double cost[GATE_SIDES]) {
  return cost[GATE_NOW] - cost[GATE_BEFORE];
}

static bool is_compared(const gate_calls *calls) {
  return calls->has_side[GATE_BEFORE] && calls->has_side[GATE_NOW];
}

static void group_by_function(const gate_calls *calls, account *accounts) {
  for (size_t i = 1; i < calls->count; i++) {
    size_t first = 1;
    while (strcmp(calls->items[first].function, calls->items[i].function) != 0)
      first++;
    accounts[i].first = first;
    for (int side = 0; side < GATE_SIDES; side++)
      accounts[first].is_on[side] |= calls->items[i].is_on[side];
  }
}

static bool are_missing_alike(const account *accounts, size_t a, size_t b) {
  const bool *x = accounts[accounts[a].first].is_on, *y = accounts[accounts[b].first].is_on;
  return (!x[GATE_BEFORE] && !y[GATE_BEFORE]) || (!x[GATE_NOW] && !y[GATE_NOW]);
}

static void charge(const gate_calls *calls, gate_metric metric, account *accounts) {
  for (size_t i = 1; i < calls->count; i++) {
    const gate_call *call = &calls->items[i];
    const account *parent = &accounts[call->parent - calls->items];
    account *own = &accounts[i];
    own->owner = i;
    if (parent->owner && (call->is_system ||
                          (is_compared(calls) && are_missing_alike(accounts, i, parent->owner)))) {
      own->owner = parent->owner;
      own->through = parent->through ? parent->through : i;
    }
    for (int side = 0; side < GATE_SIDES; side++) {
      accounts[own->owner].cost[side] += call->self[side][metric];
      accounts[own->through].cost[side] += call->self[side][metric];
    }
  }
}

static const char *name_change(const gate_calls *calls, const account *first, double change) {
  if (!is_compared(calls))
    return "takes";
  if (!first->is_on[GATE_BEFORE])
    return "appeared";
  if (!first->is_on[GATE_NOW])
    return "vanished";
  return change > 0 ? "rose" : "fell";
}

static gate_suspect suspect_for(const gate_calls *calls, const account *accounts, size_t first) {
  gate_suspect suspect = {0};
  for (size_t i = first; i < calls->count; i++)
    for (int side = 0; accounts[i].first == first && accounts[i].owner == i && side < GATE_SIDES;
         side++)
      suspect.cost[side] += accounts[i].cost[side];
  double sign = change_of(suspect.cost) < 0 ? -1 : 1;
  suspect.change = name_change(calls, &accounts[first], sign);

  size_t best = 0;
  for (size_t i = first; i < calls->count; i++)
    if (accounts[i].first == first && accounts[i].owner == i &&
        (!best || sign * change_of(accounts[i].cost) > sign * change_of(accounts[best].cost)))
      best = i;
  suspect.call = &calls->items[best];
  for (size_t i = best + 1; best && i < calls->count; i++)
    if (accounts[i].owner == best && accounts[i].through == i &&
        sign * change_of(accounts[i].cost) > fmax(sign * suspect.through_change, LEAST_CHANGE)) {
      suspect.through = &calls->items[i];
      suspect.through_change = change_of(accounts[i].cost);
    }
  return suspect;
}

static int largest_rise_first(const void *left, const void *right) {
  const gate_suspect *a = left, *b = right;
  double x = change_of(a->cost), y = change_of(b->cost);
  return x != y ? (x < y) - (x > y) : (a->call > b->call) - (a->call < b->call);
}

bool gate_suspects_find(const gate_calls *calls, gate_metric metric, gate_suspects *out) {
  *out = (gate_suspects){calloc(calls->count, sizeof *out->items), 0, metric};
  account *accounts = calloc(calls->count, sizeof *accounts);
  bool has_memory = out->items && accounts;
  if (has_memory && calls->has_side[GATE_NOW]) {
    group_by_function(calls, accounts);
    charge(calls, metric, accounts);
    for (size_t i = 1; i < calls->count; i++) {
      gate_suspect suspect =
          accounts[i].first == i ? suspect_for(calls, accounts, i) : (gate_suspect){0};
      if (fabs(change_of(suspect.cost)) >= LEAST_CHANGE)
        out->items[out->count++] = suspect;
    }
    qsort(out->items, out->count, sizeof *out->items, largest_rise_first);
  }
  free(accounts);
  return has_memory || COMMAND_FAIL("out of memory");
}
