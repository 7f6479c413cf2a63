/* The HKCACHE_ variables. The library is the judge of names and values, so a new setting needs no
 * change here. It stops at the first bad variable, so it is given one variable at a time. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "doctor.h"
#include "observe/profile/journal.h"
#include "observe/profile/probes.h"

#define PREFIX "HKCACHE_"

static bool are_accepted(const char *const *list) {
  hk_settings settings;
  if (hk_settings_read(list, &settings))
    return false;
  hk_settings_free(&settings);
  return true;
}

static bool is_known(doctor *d, const char *name) {
  char *setting = hk_format("%s=", name + strlen(PREFIX));
  if (!setting) {
    doctor_report(d, VERDICT_PROBLEM, "settings", "out of memory");
    return false;
  }
  bool has_small_letter = false;
  for (char *c = setting; *c; c++) {
    has_small_letter |= islower((unsigned char)*c) != 0;
    *c = (char)tolower((unsigned char)*c);
  }
  bool known = are_accepted((const char *const[]){setting, NULL});
  free(setting);
  if (!known || has_small_letter)
    doctor_report(d, VERDICT_PROBLEM, "settings", "%s has no effect; correct or unset it (%s)",
                  name, known ? "names are in capitals" : hk_last_error());
  return known && !has_small_letter;
}

/* A NULL value unsets it. */
static bool set_variable(doctor *d, const char *name, const char *value) {
  if ((value ? setenv(name, value, 1) : unsetenv(name)) == 0)
    return true;
  doctor_report(d, VERDICT_PROBLEM, "settings", "cannot check %s: %s", name, strerror(errno));
  return false;
}

static bool is_good(doctor *d, const char *name, const char *value) {
  /* These variables are not settings. The first two are libhkcache-bench's, which checks them. */
  if (strcmp(name, PREFIX "COUNTER") == 0 || strcmp(name, PREFIX "BENCH_EXCLUDE") == 0 ||
      strcmp(name, HK_TRANSIENT_VARIABLE) == 0 || strcmp(name, HK_NEXT_INJECTION_VARIABLE) == 0 ||
      strcmp(name, HK_CUPTI_VARIABLE) == 0)
    return true;
  if (!is_known(d, name) || !set_variable(d, name, value))
    return false;
  bool accepted = are_accepted(NULL);
  if (!accepted)
    doctor_report(d, VERDICT_PROBLEM, "settings", "%s", hk_last_error());
  return accepted;
}

void doctor_check_environment(doctor *d) {
  size_t problems = d->problems;
  hk_strings variables = {0};
  for (char **at = environ; *at; at++)
    if (strncmp(*at, PREFIX, strlen(PREFIX)) == 0 && strchr(*at, '='))
      hk_strings_add(&variables, *at);
  hk_strings_sort(&variables);
  /* Each becomes its name, with its value after the NUL. */
  for (size_t i = 0; i < variables.count; i++) {
    variables.items[i][strcspn(variables.items[i], "=")] = '\0';
    set_variable(d, variables.items[i], NULL);
  }
  /* Values stay out of the report, which people paste into public places. */
  hk_text good = {0};
  for (size_t i = 0; i < variables.count; i++) {
    const char *name = variables.items[i], *value = name + strlen(name) + 1;
    set_variable(d, name, is_good(d, name, value) ? value : NULL);
    hk_text_printf(&good, "%s%s", i ? ", " : "valid: ", name);
  }
  if (variables.failed || good.failed)
    doctor_report(d, VERDICT_PROBLEM, "settings", "out of memory");
  if (d->problems == problems)
    doctor_report(d, VERDICT_OK, "settings", "%s",
                  good.size ? good.data : "no HKCACHE_ variable is set");
  hk_text_free(&good);
  hk_strings_free(&variables);
}
