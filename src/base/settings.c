#include "base/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

typedef struct setting {
  const char *name;
  hk_status (*parse)(const char *value, void *out);
  size_t offset;
  const char *default_value;
} setting;

static hk_status parse_text(const char *value, void *out) {
  return (*(char **)out = strdup(value)) ? HK_OK : hk_fail_memory();
}

/* As in a shell's assignments, "~" stands for HOME at the start of a path or after a colon. Python,
 * service files and quoted words leave it for us to expand. */
static hk_status parse_path(const char *value, void *out) {
  const char *home = secure_getenv("HOME");
  hk_text path = {0};
  for (const char *at = value; *at; at++) {
    if (*at != '~' || (at > value && at[-1] != ':') || !strchr("/:", at[1])) {
      hk_text_append(&path, at, 1);
    } else if (home && *home == '/') {
      hk_text_puts(&path, home);
    } else {
      hk_text_free(&path);
      return hk_fail(HK_ERROR_INVALID,
                     "'%s' has a ~, but HOME is not an absolute path; write the whole path", value);
    }
  }
  *(char **)out = path.data;
  return path.failed ? hk_fail_memory() : HK_OK;
}

static hk_status parse_count(const char *value, void *out) {
  char *end;
  errno = 0;
  *(uint64_t *)out = strtoull(value, &end, 10);
  if (!isdigit((unsigned char)*value) || *end || errno)
    return hk_fail(HK_ERROR_INVALID, "'%s' is not a whole number from 0 up", value);
  return HK_OK;
}

size_t hk_decimal_length(const char *text) {
  static const char digits[] = "0123456789";
  size_t whole = strspn(text, digits),
         places = text[whole] == '.' ? strspn(text + whole + 1, digits) : 0;
  return whole + (places ? 1 + places : 0);
}

/* This avoids strtod, whose decimal point depends on the locale. */
bool hk_decimal_scale(const char *text, uint64_t unit, uint64_t *out) {
  const char *end = text + hk_decimal_length(text), *at = text;
  uint64_t whole = 0, part = 0;
  for (; at < end && *at != '.'; at++)
    if (__builtin_mul_overflow(whole, 10, &whole) ||
        __builtin_add_overflow(whole, *at - '0', &whole))
      return false;
  for (const char *digit = end; digit > at + 1; digit--)
    part = ((uint64_t)(digit[-1] - '0') * unit + part) / 10;
  return end > text && !__builtin_mul_overflow(whole, unit, out) &&
         !__builtin_add_overflow(*out, part, out);
}

/* A count of bytes, perhaps with K, M, G or T for a power of 1024, as in 500M, 1.5G or 4 GiB. */
static hk_status parse_size(const char *value, void *out) {
  static const char units[] = "KkMmGgTt";
  const char *end = value + hk_decimal_length(value);
  end += *end == ' ' && end[1];
  const char *unit = *end ? strchr(units, *end) : NULL;
  int shift = unit ? 10 * (1 + (int)(unit - units) / 2) : 0;
  if (unit)
    end += end[1] == 'i' ? 2 : 1;
  if (end[*end == 'B' || (unit && *end == 'b')] || (!unit && strchr(value, '.')) ||
      !hk_decimal_scale(value, UINT64_C(1) << shift, out))
    return hk_fail(HK_ERROR_INVALID, "'%s' is not a size; write it like 65536, 500M or 1.5G",
                   value);
  return HK_OK;
}

/* Parses seconds, with up to three decimals, into milliseconds. */
static hk_status parse_seconds(const char *value, void *out) {
  static const char digits[] = "0123456789";
  size_t whole = strspn(value, digits);
  const char *fraction = value + whole + (value[whole] == '.');
  size_t places = strspn(fraction, digits);
  if (!(whole + places) || whole > 9 || places > 3 || fraction[places])
    return hk_fail(HK_ERROR_INVALID,
                   "'%s' is not a number of seconds below a billion; write it like 30 or 0.25",
                   value);
  int64_t milliseconds = strtoll(value, NULL, 10);
  for (size_t i = 0; i < 3; i++)
    milliseconds = 10 * milliseconds + (i < places ? fraction[i] - '0' : 0);
  *(int64_t *)out = milliseconds;
  return HK_OK;
}

/* The same, but a whole number of a billion or more means "for ever" and is not an error. */
static hk_status parse_timeout(const char *value, void *out) {
  size_t digits = strspn(value, "0123456789");
  bool is_endless = !value[digits] && digits - strspn(value, "0") > 9;
  return parse_seconds(is_endless ? "999999999" : value, out);
}

static hk_status parse_switch(const char *value, void *out) {
  static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
  for (size_t i = 0; i < HK_LENGTH(words); i++) {
    if (strcmp(value, words[i]) == 0) {
      *(bool *)out = i % 2;
      return HK_OK;
    }
  }
  return hk_fail(HK_ERROR_INVALID, "'%s' is neither on nor off; write 1 or 0", value);
}

/* What each parser writes. A member of another type does not compile. */
typedef char *text_member, *path_member;
typedef uint64_t count_member, size_member;
typedef int64_t seconds_member, timeout_member;
typedef bool switch_member;

#define SETTING(name, type, default_value)                                                         \
  {                                                                                                \
#name,                                                                                         \
        _Generic((hk_settings){0}.name, type##_member                                              \
                 : parse_##type),                                                                  \
        offsetof(hk_settings, name), default_value                                                 \
  }

static const setting table[] = {
    SETTING(cc, path, "cc"),
    SETTING(nvrtc, path, NULL),
    SETTING(overlap, switch, "0"),
    SETTING(max_idle, count, "256"),
    SETTING(max_loaded, count, "0"),
    SETTING(threads, count, "0"),
    SETTING(compile_timeout, timeout, "600"),
    SETTING(dir, path, NULL),
    SETTING(dir_shared, switch, "0"),
    SETTING(dir_max_bytes, size, "4G"),
    SETTING(dir_max_files, count, "100000"),
    SETTING(lock_timeout, timeout, "20"),
    SETTING(bundle, path, NULL),
    SETTING(bundle_shared, switch, "0"),
    SETTING(remote, text, NULL),
    SETTING(remote_key, text, NULL),
    SETTING(remote_ca, path, NULL),
    SETTING(remote_trust, switch, "0"),
    SETTING(remote_read_only, switch, "0"),
    SETTING(remote_max_bytes, size, "64M"),
    SETTING(remote_ttl, seconds, "2592000"),
    SETTING(remote_timeout, seconds, "2"),
    SETTING(remote_pause, seconds, "10"),
    SETTING(remote_lease, seconds, "10"),
    SETTING(remote_wait, seconds, "300"),
    SETTING(remote_flush, seconds, "5"),
    SETTING(profile, path, NULL),
    SETTING(trace, path, NULL),
    SETTING(trace_events, count, "500000"),
    SETTING(device_time, switch, "0"),
    SETTING(miss_log, path, NULL),
    SETTING(metrics, path, NULL),
};

/* An item without a name may be a URL or a key, which the message must not show. */
static hk_status fail_unknown(const char *item, size_t length) {
  if (length >= 64 || strcspn(item, ":@") < length)
    return hk_fail(HK_ERROR_INVALID, "a setting has no name; write each as NAME=VALUE");
  hk_text names = {0};
  for (size_t i = 0; i < HK_LENGTH(table); i++)
    hk_text_printf(&names, "%s%s", i ? ", " : "", table[i].name);
  hk_error_set(HK_ERROR_INVALID, "unknown setting '%.*s'; the settings are %s", (int)length, item,
               hk_text_string(&names));
  hk_text_free(&names);
  return HK_ERROR_INVALID;
}

/* Points values[i] at the list's last value for table[i]. */
static hk_status match_list(const char *const *list, const char **values) {
  for (; list && *list; list++) {
    size_t length = strcspn(*list, "="), i = 0;
    while (i < HK_LENGTH(table) &&
           (strlen(table[i].name) != length || memcmp(table[i].name, *list, length) != 0))
      i++;
    if (i == HK_LENGTH(table))
      return fail_unknown(*list, length);
    if (!(*list)[length])
      return hk_fail(HK_ERROR_INVALID, "setting '%s' has no value; write %s=VALUE", *list, *list);
    values[i] = *list + length + 1;
  }
  return HK_OK;
}

static hk_status read_one(const setting *wanted, const char *listed, hk_settings *out) {
  char variable[64] = "HKCACHE_";
  for (size_t i = 0, at = strlen(variable); wanted->name[i]; i++) {
    char c = wanted->name[i]; /* not toupper: in a Turkish locale it gives no 'I' */
    variable[at + i] = (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
  }
  /* Settings choose which code runs, so a set-user-ID program ignores the environment. */
  const char *value = listed ? listed : secure_getenv(variable);
  if (!value || !*value)
    value = wanted->default_value;
  hk_status status = value ? wanted->parse(value, (char *)out + wanted->offset) : HK_OK;
  if (status)
    hk_error_prefix("setting %s", listed ? wanted->name : variable);
  return status;
}

hk_status hk_settings_read(const char *const *list, hk_settings *out) {
  *out = (hk_settings){0};
  const char *values[HK_LENGTH(table)] = {0};
  hk_status status = match_list(list, values);
  for (size_t i = 0; i < HK_LENGTH(table) && !status; i++)
    status = read_one(&table[i], values[i], out);
  if (status)
    hk_settings_free(out);
  return status;
}

static void wipe_and_free(char **secret) {
  if (*secret)
    explicit_bzero(*secret, strlen(*secret));
  free(*secret);
  *secret = NULL;
}

void hk_settings_forget_secrets(hk_settings *settings) {
  wipe_and_free(&settings->remote);
  wipe_and_free(&settings->remote_key);
}

void hk_settings_free(hk_settings *settings) {
  hk_settings_forget_secrets(settings);
  for (size_t i = 0; i < HK_LENGTH(table); i++)
    if (table[i].parse == parse_text || table[i].parse == parse_path)
      free(*(char **)(void *)((char *)settings + table[i].offset));
  *settings = (hk_settings){0};
}
