/* Any bytes are refused, or give a record that encodes to the same bytes again. */
#include "fuzz.h"
#include "store/record.h"

static void try_entry(const char *bytes, size_t size) {
  hk_record record;
  hk_status brief = hk_record_decode_brief(bytes, size, NULL, &record);
  if (!brief)
    hk_record_free(&record);
  hk_status status = hk_record_decode(bytes, size, NULL, &record);
  check(brief == status);
  check(status == HK_OK || status == HK_ERROR_IO || status == HK_ERROR_UNAVAILABLE);
  if (status)
    return;
  /* Sections from later releases come last, and are dropped. */
  hk_text again = {0};
  check(hk_record_encode(&record, &again) == HK_OK);
  check(again.size <= size && memcmp(again.data, bytes, again.size - sizeof(hk_checksum)) == 0);
  hk_text_free(&again);
  hk_record_free(&record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *bytes = copy_input(data, size);
  try_entry(bytes, size);
  if (size >= sizeof(hk_checksum)) {
    write_checksum(bytes + size - sizeof(hk_checksum), bytes, size - sizeof(hk_checksum));
    try_entry(bytes, size);
  }
  free(bytes);
  return 0;
}
