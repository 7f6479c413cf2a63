#include "json.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/file.h"
#include "base/utf8.h"
#include "command.h"

#define UTF8_MARK "\xef\xbb\xbf"

/* JSON begins with a byte-order mark or an ASCII character, so its first bytes tell. NULL for an
 * encoding of single bytes. */
static const char *wide_encoding(const hk_text *file) {
  if (file->size < 4)
    return NULL;
  const unsigned char *b = (const unsigned char *)file->data;
  if (b[0] == 0 && b[1] == 0)
    return "UTF-32BE";
  if (b[2] == 0 && b[3] == 0)
    return "UTF-32LE";
  if (b[0] == 0 || (b[0] == 0xfe && b[1] == 0xff))
    return "UTF-16BE";
  if (b[1] == 0 || (b[0] == 0xff && b[1] == 0xfe))
    return "UTF-16LE";
  return NULL;
}

static bool narrow(const char *path, const char *encoding, hk_text *file) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == (iconv_t)-1)
    return COMMAND_FAIL("%s: cannot convert from %s (%s); save it as UTF-8", path, encoding,
                        strerror(errno));
  hk_text utf8 = {0};
  size_t unread = file->size, room = 2 * file->size;
  char *from = file->data, *to = hk_text_extend(&utf8, room);
  bool converted = to && iconv(converter, &from, &unread, &to, &room) != (size_t)-1;
  iconv_close(converter);
  if (converted)
    hk_text_truncate(&utf8, utf8.size - room);
  else
    command_complain("%s: %s", path,
                     to ? "not text in any Unicode encoding; expected JSON" : "out of memory");
  hk_text_free(file);
  *file = utf8;
  return converted;
}

/* The length of the word for a non-finite number at `text`, or 0. */
static size_t non_finite_length(const char *text) {
  static const char *const words[] = {"NaN", "-NaN", "Infinity", "-Infinity"};
  for (size_t i = 0; i < HK_LENGTH(words); i++)
    if (*text == *words[i] && strncmp(text, words[i], strlen(words[i])) == 0)
      return strlen(words[i]);
  return 0;
}

/* Google Benchmark copies a name's bytes as they are, and writes NaN for the variation of a
 * counter that is always 0. Neither is JSON. Lines keep their numbers. */
static void make_strict(const char *text, hk_text *out) {
  bool in_string = false, escaped = false;
  while (*text) {
    size_t word = in_string ? 0 : non_finite_length(text);
    if (word) {
      hk_text_puts(out, "null");
      text += word;
      continue;
    }
    uint32_t code = 0;
    char bytes[4];
    text += hk_utf8_decode(text, &code);
    if (in_string && code < 0x20 && code != '\n')
      hk_text_printf(out, "\\u%04x", code);
    else
      hk_text_append(out, bytes, hk_utf8_encode(code, bytes));
    if (code == '"' && !escaped)
      in_string = !in_string;
    escaped = code == '\\' && !escaped;
  }
}

static json_t *parse(const char *path, const hk_text *file) {
  const char *text = hk_text_string(file);
  if (strlen(text) != file->size) {
    command_complain("%s: holds NUL bytes; expected JSON", path);
    return NULL;
  }
  if (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
    text += strlen(UTF8_MARK);
  if (!text[strspn(text, " \t\r\n")]) {
    command_complain("%s: the file is empty; check that the program that writes it finished", path);
    return NULL;
  }

  hk_text strict = {0};
  json_error_t error;
  json_t *root = NULL;
  make_strict(text, &strict);
  if (strict.failed)
    command_complain("%s: out of memory", path);
  else
    root = json_loads(strict.data, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
  if (!strict.failed && !root)
    command_complain("%s:%d: not valid JSON: %s", path, error.line,
                     json_error_code(&error) == json_error_null_character
                         ? "a string holds \\u0000; remove it"
                         : error.text);
  hk_text_free(&strict);
  return root;
}

json_t *command_read_json(const char *path, size_t limit) {
  hk_text file = {0};
  bool readable = hk_file_read(path, limit, &file) == HK_OK || COMMAND_FAIL("%s", hk_last_error());
  const char *encoding = readable ? wide_encoding(&file) : NULL;
  if (encoding)
    readable = narrow(path, encoding, &file);
  json_t *root = readable ? parse(path, &file) : NULL;
  hk_text_free(&file);
  return root;
}
