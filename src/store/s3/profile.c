/* Credentials, region and endpoint, from the environment and then from the files that the AWS tools
 * share. Nothing here runs a program or uses the network. */
#include "store/s3/s3.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include <sodium/utils.h>

#include "base/error.h"
#include "base/file.h"

enum { MAX_FILE_BYTES = 4 << 20 };

typedef struct span {
  const char *text;
  size_t size;
} span;

/* Text that is pasted from a web page may have no-break spaces too. */
static size_t blank_length(const char *text, size_t room) {
  if (room >= 2 && memcmp(text, "\xc2\xa0", 2) == 0)
    return 2;
  return room && strchr(" \t\r\n", *text);
}

static span trim(span s) {
  for (size_t length; (length = blank_length(s.text, s.size)); s.size -= length)
    s.text += length;
  size_t end = 0;
  for (size_t at = 0, length; at < s.size; at += length ? length : 1)
    if (!(length = blank_length(s.text + at, s.size - at)))
      end = at + 1;
  return (span){s.text, end};
}

static span unquote(span s) {
  bool is_quoted = s.size >= 2 && strchr("\"'", *s.text) && s.text[s.size - 1] == *s.text;
  return is_quoted ? (span){s.text + 1, s.size - 2} : s;
}

static bool is_word(span s, const char *word) {
  return strlen(word) == s.size && strncasecmp(s.text, word, s.size) == 0;
}

/* ---- The values ---- */

typedef struct field {
  const char *key, *variables[2]; /* the first variable that is set counts */
  size_t offset, room;
} field;

#define MEMBER(name) offsetof(hk_s3_profile, name), sizeof((hk_s3_profile *)0)->name

/* The credentials come first. */
enum { CREDENTIAL_FIELDS = 3 };
static const field fields[] = {
    {"aws_access_key_id", {"AWS_ACCESS_KEY_ID"}, MEMBER(credentials.id)},
    {"aws_secret_access_key", {"AWS_SECRET_ACCESS_KEY"}, MEMBER(credentials.secret)},
    {"aws_session_token", {"AWS_SESSION_TOKEN"}, MEMBER(credentials.token)},
    {"region", {"AWS_REGION", "AWS_DEFAULT_REGION"}, MEMBER(region)},
    {"endpoint_url", {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, MEMBER(endpoint)},
    {"ca_bundle", {"AWS_CA_BUNDLE"}, MEMBER(ca_bundle)},
    {"addressing_style", {NULL}, MEMBER(addressing)}};

static char *member_of(hk_s3_profile *profile, const field *f) {
  return (char *)profile + f->offset;
}

/* The id and the token go into headers, so they must be plain. */
static hk_status set_field(hk_s3_profile *profile, const field *f, const char *name, span value) {
  if (value.size >= f->room)
    return hk_fail(HK_ERROR_INVALID, "%s is longer than %zu bytes", name, f->room - 1);
  for (size_t i = 0; i < value.size && f < fields + CREDENTIAL_FIELDS; i++) {
    unsigned char byte = (unsigned char)value.text[i];
    if (byte < ' ' || byte == 0x7f || (f != fields + 1 && (byte == ' ' || byte > 0x7f)))
      return hk_fail(HK_ERROR_INVALID, "%s holds a space or a character that is not plain text",
                     name);
  }
  *(char *)mempcpy(member_of(profile, f), value.text, value.size) = '\0';
  return HK_OK;
}

static hk_status check_pair(const hk_s3_credentials *credentials, const char *id,
                            const char *secret) {
  if (!*credentials->id == !*credentials->secret)
    return HK_OK;
  return hk_fail(HK_ERROR_INVALID, "%s is set, but %s is not; set both or neither",
                 *credentials->id ? id : secret, *credentials->id ? secret : id);
}

/* ---- The text of a file ---- */

typedef struct parser {
  hk_s3_profile *found;
  const char *name;
  bool has_section, is_wanted;
  span parent; /* a key without a value, whose own keys follow with more indent */
  size_t parent_indent;
} parser;

static hk_status parse_heading(parser *p, span line) {
  const char *end = memchr(line.text, ']', line.size);
  if (!end)
    return hk_fail(HK_ERROR_INVALID, "its '[' has no ']'");
  span name = trim((span){line.text + 1, (size_t)(end - line.text) - 1});
  const size_t skip = strlen("profile");
  if (name.size > skip && is_word((span){name.text, skip}, "profile") &&
      strchr(" \t", name.text[skip]))
    name = trim((span){name.text + skip, name.size - skip});
  name = unquote(name);
  p->has_section = true;
  p->is_wanted = strlen(p->name) == name.size && memcmp(p->name, name.text, name.size) == 0;
  p->found->is_found |= p->is_wanted;
  p->parent = (span){0};
  return HK_OK;
}

static span without_comment(span value) {
  for (size_t i = 1; i < value.size; i++)
    if (strchr("#;", value.text[i]) && strchr(" \t", value.text[i - 1]))
      return (span){value.text, i};
  return value;
}

static hk_status parse_assignment(parser *p, span line, size_t indent) {
  bool is_nested = p->parent.size && indent > p->parent_indent;
  if (is_nested && !is_word(p->parent, "s3"))
    return HK_OK;
  size_t length = strcspn(line.text, "=:\r\n");
  if (length >= line.size)
    return hk_fail(HK_ERROR_INVALID, "it is not of the form NAME = VALUE");
  span key = trim((span){line.text, length});
  span value =
      unquote(trim(without_comment((span){line.text + length + 1, line.size - length - 1})));
  if (!is_nested) {
    p->parent = value.size ? (span){0} : key;
    p->parent_indent = indent;
  }
  p->found->needs_helper |= is_word(key, "role_arn") || is_word(key, "credential_process") ||
                            is_word(key, "sso_session") || is_word(key, "sso_start_url");
  for (const field *f = fields; f < fields + HK_LENGTH(fields); f++)
    if (is_word(key, f->key))
      return set_field(p->found, f, f->key, value);
  return HK_OK;
}

static hk_status parse_lines(parser *p, const char *text) {
  for (size_t number = 1; *text; number++) {
    const span whole = {text, strcspn(text, "\r\n")};
    text += whole.size;
    text += hk_starts_with(text, "\r\n") ? 2 : *text != '\0';
    const span line = trim(whole);
    hk_status status = HK_OK;
    if (!line.size || strchr("#;", *line.text))
      continue;
    if (*line.text == '[')
      status = parse_heading(p, line);
    else if (!p->has_section)
      status = hk_fail(HK_ERROR_INVALID, "it comes before any profile; put [default] above it");
    else if (p->is_wanted)
      status = parse_assignment(p, line, (size_t)(line.text - whole.text));
    if (status) {
      hk_error_prefix("line %zu", number);
      return status;
    }
  }
  return check_pair(&p->found->credentials, fields[0].key, fields[1].key);
}

/* The three credentials come from one place, never from a mixture. */
hk_status hk_s3_profile_parse(const char *text, hk_s3_profile *profile) {
  hk_s3_profile found = {0};
  hk_status status = parse_lines(&(parser){.found = &found, .name = profile->name}, text);
  if (!status && !*profile->credentials.id && *found.credentials.id)
    profile->credentials = found.credentials;
  for (const field *f = fields + CREDENTIAL_FIELDS; f < fields + HK_LENGTH(fields); f++)
    if (!*member_of(profile, f))
      memcpy(member_of(profile, f), member_of(&found, f), f->room);
  profile->is_found |= found.is_found;
  profile->needs_helper |= found.needs_helper;
  sodium_memzero(&found, sizeof found);
  return status;
}

/* ---- The environment and the files ---- */

/* A secret that is mounted into a container often ends with a line end. */
static span variable(const char *name) {
  const char *value = name ? secure_getenv(name) : NULL;
  return value ? trim((span){value, strlen(value)}) : (span){"", 0};
}

static hk_status read_variables(hk_s3_profile *out) {
  hk_status status = HK_OK;
  for (const field *f = fields; f < fields + HK_LENGTH(fields) && !status; f++) {
    const char *name = f->variables[!variable(f->variables[0]).size && f->variables[1]];
    status = set_field(out, f, name, variable(name));
  }
  if (!*out->credentials.id)
    sodium_memzero(out->credentials.token, sizeof out->credentials.token);
  return status ? status
                : check_pair(&out->credentials, *fields[0].variables, *fields[1].variables);
}

/* Empty if there is no such file, which the AWS tools take for an empty one too. */
static void find_file(const char *override, const char *name, char out[PATH_MAX]) {
  const span path = variable(override), home = variable("HOME");
  int length = 0;
  if (path.size && !hk_starts_with(path.text, "~/"))
    length = snprintf(out, PATH_MAX, "%.*s", (int)path.size, path.text);
  else if (home.size && path.size)
    length = snprintf(out, PATH_MAX, "%s%.*s", home.text, (int)path.size - 1, path.text + 1);
  else if (home.size)
    length = snprintf(out, PATH_MAX, "%s/.aws/%s", home.text, name);
  if (length <= 0 || length >= PATH_MAX || stat(out, &(struct stat){0}) != 0)
    *out = '\0';
}

static hk_status read_file(const char *path, hk_s3_profile *profile) {
  if (!*path)
    return HK_OK;
  hk_text text = {0};
  hk_status status = hk_file_read(path, MAX_FILE_BYTES, &text);
  bool is_read = !status;
  if (!status)
    status = hk_text_decode(&text);
  if (!status && strlen(hk_text_string(&text)) != text.size)
    status = hk_fail(HK_ERROR_INVALID, "it is not text; save it as UTF-8");
  if (!status)
    status = hk_s3_profile_parse(hk_text_string(&text), profile);
  if (status && is_read)
    hk_error_prefix("'%s'", path);
  if (text.data)
    sodium_memzero(text.data, text.capacity);
  hk_text_free(&text);
  if (!status || status == HK_ERROR_NO_MEMORY)
    return status;
  return hk_fail(HK_ERROR_INVALID, "%s", hk_last_error());
}

hk_status hk_s3_profile_read(hk_s3_profile *out) {
  const span name = variable("AWS_PROFILE");
  *out = (hk_s3_profile){.name = "default"};
  if (name.size)
    snprintf(out->name, sizeof out->name, "%.*s", (int)name.size, name.text);
  hk_status status = read_variables(out);
  bool has_variables = *out->credentials.id;
  char path[PATH_MAX];
  if (!status && !has_variables) {
    find_file("AWS_SHARED_CREDENTIALS_FILE", "credentials", path);
    status = read_file(path, out);
    /* Links stay in the path, because a mounted secret is renewed by pointing one elsewhere. */
    char *absolute = NULL;
    if (!status && *out->credentials.id && !(status = hk_path_absolute(path, &absolute)))
      snprintf(out->credentials_file, sizeof out->credentials_file, "%s", absolute);
    free(absolute);
  }
  find_file("AWS_CONFIG_FILE", "config", path);
  if (!status)
    status = read_file(path, out);
  out->needs_helper &= !*out->credentials.id;
  if (!status && !has_variables && !out->is_found && strcmp(out->name, "default") != 0)
    return hk_fail(HK_ERROR_INVALID,
                   "AWS_PROFILE names a profile that neither the credentials file nor the config "
                   "file has; correct or unset it");
  return status;
}

hk_status hk_s3_profile_reread(const hk_s3_profile *profile, hk_s3_credentials *out) {
  hk_s3_profile again = {0};
  memcpy(again.name, profile->name, sizeof again.name);
  hk_status status = read_file(profile->credentials_file, &again);
  *out = again.credentials;
  sodium_memzero(&again, sizeof again);
  return status;
}
