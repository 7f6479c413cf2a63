/* Reading a file of certificate authorities. The TLS library parses it at the first connection. */
#include "store/shared/client.h"

#include <string.h>

#include "base/error.h"
#include "base/file.h"

enum { MAX_FILE_BYTES = 16 << 20 };

/* Files that were joined with `cat` may have a byte-order mark or no line end between two
 * certificates, and a pasted one may be indented. So only the certificates are kept, each line
 * without its padding. */
static void keep_certificates(const char *text, hk_text *out) {
  static const char first[] = "-----BEGIN CERTIFICATE-----", last[] = "-----END CERTIFICATE-----";
  for (const char *end; (text = strstr(text, first)) && (end = strstr(text + strlen(first), last));
       text = end + strlen(last)) {
    hk_text_printf(out, "%s\n", first);
    for (text += strlen(first); (text += strspn(text, " \t\r\n")) < end;) {
      size_t length = strcspn(text + 1, " \t\r\n-") + 1;
      hk_text_append(out, text, length);
      hk_text_puts(out, "\n");
      text += length;
    }
    hk_text_printf(out, "%s\n", last);
  }
}

hk_status hk_authorities_read(const char *origin, const char *path, hk_text *out) {
  hk_text file = {0};
  hk_status status = hk_file_read(path, MAX_FILE_BYTES, &file);
  if (!status && (status = hk_text_decode(&file)))
    hk_error_prefix("'%s'", path);
  if (!status)
    keep_certificates(hk_text_string(&file), out);
  hk_text_free(&file);
  if (!status && out->failed)
    status = hk_fail_memory();
  if (!status && !out->size)
    status = hk_fail(HK_ERROR_INVALID,
                     "'%s' holds no certificate in PEM form; `openssl x509 -inform der` converts "
                     "a binary one",
                     path);
  if (!status || status == HK_ERROR_NO_MEMORY)
    return status;
  return hk_fail(HK_ERROR_INVALID, "%s: %s", origin, hk_last_error());
}
