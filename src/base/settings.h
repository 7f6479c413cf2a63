/* A cache's settings. One table in settings.c gives each its name, type and default. */
#ifndef HK_BASE_SETTINGS_H
#define HK_BASE_SETTINGS_H

#include <stdbool.h>

#include <hkcache/hk.h>

/* Times are in milliseconds. Each member must have the type that its row's parser writes. */
typedef struct hk_settings {
  char *cc;                /* the host compiler: one program, by name or path */
  char *nvrtc;             /* the NVRTC library to use, or its directory; NULL to search */
  uint64_t max_idle;       /* artifacts kept in memory that no module uses */
  uint64_t max_loaded;     /* modules kept loaded; 0 unloads only unused, stateless ones */
  uint64_t threads;        /* for compiling in the background; 0 for one a processor */
  int64_t compile_timeout; /* for one run of the host compiler; 0 for no limit */
  bool overlap;            /* CUDA kernels are compiled so that a graph may start them early */

  bool dir_shared; /* other users may write to `dir`, and their code is trusted */
  char *dir;       /* the cache directory, "auto", or NULL for none */
  uint64_t dir_max_bytes, dir_max_files;
  int64_t lock_timeout; /* for a sign of progress in another process's compile */
  char *bundle;         /* paths of bundles, with ':' between them; or NULL */
  bool bundle_shared;   /* other users may have written them, and their code is trusted */

  char *remote, *remote_key; /* secrets, or NULL; store/ parses them */
  char *remote_ca;           /* a file of certificate authorities; NULL for the system's */
  bool remote_trust, remote_read_only;
  uint64_t remote_max_bytes;
  int64_t remote_ttl, remote_timeout, remote_pause, remote_lease, remote_wait, remote_flush;

  char *profile;                    /* a directory for journals, or NULL */
  char *trace, *miss_log, *metrics; /* files, or NULL */
  uint64_t trace_events;            /* launches that a process keeps one by one */
  bool device_time;
} hk_settings;

/* Takes each setting from `list`, else from HKCACHE_<NAME>, else its default. */
hk_status hk_settings_read(const char *const *list, hk_settings *out);
/* Wipes and frees `remote` and `remote_key`, as hk_settings_free does too. */
void hk_settings_forget_secrets(hk_settings *settings);
void hk_settings_free(hk_settings *settings);

/* The length of the number, such as 30 or 1.5, with which `text` begins; 0 if there is none. */
size_t hk_decimal_length(const char *text);
/* That number times `unit`, which is below 2^60, rounded down. False for no number, or overflow. */
bool hk_decimal_scale(const char *text, uint64_t unit, uint64_t *out);

#endif
