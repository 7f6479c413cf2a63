/* hkcache: compile a kernel once, find it again without a lock, launch it with checked arguments.
 *
 * Any thread may call any function with no set-up. A function that fails returns a status (or
 * NULL), sets its outputs to NULL, and leaves a message in hk_last_error(). */
#ifndef HKCACHE_HK_H
#define HKCACHE_HK_H

#include <stddef.h>
#include <stdint.h>

#include <hkcache/version.h>

/* noplt saves the jump through the PLT: one instruction of every hit. */
#if defined(__GNUC__) && !defined(__clang__)
#define HK_API __attribute__((visibility("default"), noplt))
#else
#define HK_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hk_cache hk_cache;     /* settings, counters and compiled code */
typedef struct hk_target hk_target;   /* one backend, program form, context and device */
typedef struct hk_options hk_options; /* an interned list of flags; the pointer is only a name */
typedef struct hk_def hk_def;         /* one entry of a source, perhaps with captured arguments */
typedef struct hk_kernel hk_kernel;   /* the handle: a definition on a target with options */
typedef struct hk_batch hk_batch;

/* Input past one of these is refused with HK_ERROR_LIMIT. */
#define HK_MAX_SOURCE_BYTES 268435456 /* 256 MiB */
#define HK_MAX_ENTRIES 65536          /* in one source */
#define HK_MAX_NAME_BYTES 65536       /* of an entry's name or a parameter's type */
#define HK_MAX_PARAMS 1024            /* of one entry */
#define HK_MAX_PARAM_BYTES 1048576    /* of one parameter */
#define HK_MAX_MEMBERS 1024           /* in one layout */
#define HK_MAX_PARTS 4096             /* in-memory headers of one source; likewise parts to link */
#define HK_MAX_METADATA_BYTES 1048576 /* from a generator; likewise its key */
#define HK_MAX_FLAGS 4096             /* in one list */
#define HK_MAX_FLAG_BYTES 131071      /* of one flag: the longest argument that Linux passes on */

/* A kernel past one of these still runs, but is not stored. */
#define HK_MAX_INCLUDE_DEPTH 1000
#define HK_MAX_DEPENDENCIES 262144    /* includes, found or not, of one source */
#define HK_MAX_ENTRY_BYTES 1073741824 /* 1 GiB, for one stored entry */

/* HK_VERSION and HK_VERSION_STRING of the library that is running, which may be newer. */
HK_API uint32_t hk_version(void);
HK_API const char *hk_version_string(void);

/* ---- Errors ---- */

typedef enum hk_status {
  HK_OK = 0,
  HK_ERROR_INVALID = 1,     /* a bad argument, setting or launch size */
  HK_ERROR_UNAVAILABLE = 2, /* a driver, device or compiler is missing */
  HK_ERROR_COMPILE = 3,     /* the source does not build; the message holds the log */
  HK_ERROR_SIGNATURE = 4,   /* the source lacks the entry, or its parameters are not as declared */
  HK_ERROR_STALE = 5,       /* the target was closed, or its cache or context is gone */
  HK_ERROR_LIMIT = 6,       /* past a limit of the library or the device */
  HK_ERROR_FROZEN = 7,      /* compiling is switched off */
  HK_ERROR_DRIVER = 8,      /* the driver reported an error */
  HK_ERROR_IO = 9,          /* a file could not be read or written */
  HK_ERROR_NO_MEMORY = 10
} hk_status;

/* This thread's last failure; success leaves it alone. */
HK_API hk_status hk_last_status(void);
/* Its message and compiler log, or "". Valid until this thread's next failure. */
HK_API const char *hk_last_error(void);
/* The CUresult or cl_int with which a driver reported it, or 0 if no driver did. */
HK_API int hk_last_driver_code(void);
/* The enumerator's name, such as "HK_ERROR_COMPILE". */
HK_API const char *hk_status_name(hk_status status);

/* ---- Caches ---- */

typedef enum hk_stat {
  HK_STAT_MISSES = 0,          /* lookups that found no handle */
  HK_STAT_COMPILES = 1,        /* attempts to build an artifact, failed ones too */
  HK_STAT_LOADS = 2,           /* modules loaded so far */
  HK_STAT_LOADED = 3,          /* modules loaded now */
  HK_STAT_EVICTIONS = 4,       /* modules unloaded to make room */
  HK_STAT_DISK_HITS = 5,       /* artifacts read from disk */
  HK_STAT_REMOTE_HITS = 6,     /* artifacts read from a server */
  HK_STAT_MEMORY_HITS = 7,     /* modules made from an artifact that was in memory already */
  HK_STAT_ARTIFACTS = 8,       /* artifacts in memory now */
  HK_STAT_BUNDLE_HITS = 9,     /* those of the disk hits that came from a bundle */
  HK_STAT_DISK_WRITES = 10,    /* entries stored in the directory */
  HK_STAT_DISK_EVICTIONS = 11, /* entries deleted to keep the directory under its caps */
  HK_STAT_STORE_ERRORS = 12,   /* reads and writes of a store that failed */
  HK_STAT_DAMAGED = 13,        /* stored entries that failed a check, or that a loader refused */
  HK_STAT_UNTRACKED = 14,    /* artifacts that were not stored, as their inputs are not all known */
  HK_STAT_FILES_HASHED = 15, /* headers and other inputs that were read and hashed */
  HK_STAT_PROBES = 16,       /* times that a toolchain was examined */
  HK_STAT_GENERATED = 17,    /* calls of generators, failed ones too */
  HK_STAT_GRAPHS_BUILT = 18, /* graphs that were made for batches */
  HK_STAT_GRAPH_REPLAYS = 19, /* submits that launched at least one graph */
  HK_STAT_NODE_UPDATES = 20,  /* nodes of graphs that were given new arguments or sizes */
  HK_STAT_REMOTE_WRITES = 21, /* entries uploaded to the server */
  HK_STAT_REMOTE_WAITS = 22,  /* misses that waited for another process's lease */
  HK_STAT_REMOTE_ERRORS = 23, /* requests to the server that failed, and other trouble with it */
  HK_STAT_REMOTE_SKIPS = 24   /* reads and uploads left out, in a pause or at a flush's deadline */
} hk_stat;

/* `settings` is a NULL-terminated list of "name=value", or NULL. Each setting is also read from
 * the environment variable HKCACHE_<NAME>; the list wins. An unknown name in it is an error. */
HK_API hk_status hk_cache_create(const char *const *settings, hk_cache **out);
/* Closes the cache's targets. Other threads may still be using them, and get HK_ERROR_STALE.
 * It cancels the background work, and waits for what has begun.
 * Waits up to `remote_flush` for uploads to a server. Does nothing for NULL. A later cache may get
 * the same address, once 16 more have been destroyed. */
HK_API void hk_cache_destroy(hk_cache *cache);
/* For the calls below, a NULL cache is the process's default one. */

/* Notices edited source files and headers, and recompiles only what changed. After HK_OK, launches
 * that begin run the new code, through the handles that callers hold already. A source that no
 * longer compiles or fits its handles keeps its old code, and so does a module whose variables have
 * changed or have had their address taken. The others are refreshed all the same, and one such
 * failure is returned. Remembered failures are forgotten. */
HK_API hk_status hk_cache_refresh(hk_cache *cache);
/* Unloads the least recently launched modules until `keep` are left, or the rest are pinned,
 * running or in a batch's graph. Returns how many it unloaded. Their handles stay valid: the next
 * launch reloads without compiling, with the module's globals reset. */
HK_API size_t hk_cache_trim(hk_cache *cache, size_t keep);
/* An unknown counter reads 0. */
HK_API uint64_t hk_cache_stat(hk_cache *cache, hk_stat stat);
/* The latest thing that the cache worked round, and why: a store that failed, a damaged entry, a
 * kernel that cannot be stored. Fills `buffer` and returns the full length, as snprintf does. */
HK_API size_t hk_cache_notice(hk_cache *cache, char *buffer, size_t size);

/* ---- Targets ---- */

/* `spec` is "host", "cuda", "cuda:1", "cuda:0,form=ptx", "opencl", "opencl:0", or "auto" (a GPU,
 * else host). A NULL cache is the process's default one. "cuda" uses the device's primary context.
 * "cuda,arch=sm_90" needs no GPU, and serves only hk_def_compile.
 * Opening the same target again gives the same pointer, and needs one more close. */
HK_API hk_status hk_target_open(hk_cache *cache, const char *spec, hk_target **out);
/* After the last close, lookups and launches on the target answer HK_ERROR_STALE, and its context
 * may be destroyed. The pointer stays safe to pass, but once 16 more of the cache's targets have
 * been closed, a later open of a like device may return it again. */
HK_API void hk_target_close(hk_target *target);
/* This thread's current target; NULL until set. */
HK_API hk_target *hk_target_current(void);
/* Returns the previous one. Takes no reference. */
HK_API hk_target *hk_target_set_current(hk_target *target);
/* "host", "cuda" or "opencl"; "" for NULL. Valid for good. */
HK_API const char *hk_target_backend(const hk_target *target);
/* For people, such as "cuda:0 (NVIDIA H200)"; "" for NULL. Valid for good. */
HK_API const char *hk_target_name(const hk_target *target);

/* ---- Options ---- */

/* Copies the flags, one compiler argument each. Equal lists give the same pointer, valid for good.
 * NULL options mean none, so the empty list gives NULL. A list seen before takes no lock. */
HK_API hk_status hk_options_intern(const char *const *flags, size_t count, const hk_options **out);
/* The same for one string of options, such as clBuildProgram takes. White space separates them,
 * except inside quotes or after a backslash, which are removed as a shell would. */
HK_API hk_status hk_options_split(const char *line, const hk_options **out);

/* ---- Definitions ---- */

typedef enum hk_kind {
  HK_KIND_INTEGER = 1, /* of either signedness; also bool and enums */
  HK_KIND_FLOAT = 2,   /* half, float, double or long double, by its size */
  HK_KIND_POINTER = 3,
  HK_KIND_STRUCT = 4, /* anything else that is passed by value: also unions, vectors and complex */
  /* For OpenCL; <hkcache/opencl.h> has their types. */
  HK_KIND_LOCAL = 5, /* a __local pointer, given as a size in bytes */
  HK_KIND_SVM = 6,   /* a pointer into shared virtual memory, where a cl_mem could stand */
  HK_KIND_IMAGE = 7,
  HK_KIND_SAMPLER = 8,
  /* Floating types that have the size of an HK_KIND_FLOAT, but another format. */
  HK_KIND_BFLOAT16 = 9,
  HK_KIND_FLOAT128 = 10
} hk_kind;

/* The `flags` of a pointer to an integer or floating type. With 0 the pointee is not checked. */
#define HK_POINTEE(kind, size) ((kind) | (size) << 8)
/* The `flags` of a struct, vector or complex number whose members all have one type, such as
 * float4, or of a pointer to one. Only callers use it: the compiler's signature has an hk_layout.
 */
#define HK_ELEMENTS(kind, size) (HK_POINTEE(kind, size) | 1 << 16)

/* HK_PARAM(float) initialises one. `type` is the C spelling for messages, or NULL. */
typedef struct hk_param {
  uint32_t kind, size, align, flags;
  const char *type;
} hk_param;

/* HK_PARAM for callers without macros: parses a C type such as "const float *", "uint32_t",
 * "__half2" or "float4 *", or one of <hkcache/opencl.h>. A pointer to an unknown type is unchecked.
 * `out->type` is `type` itself. */
HK_API hk_status hk_param_parse(const char *type, hk_param *out);

/* `count` adjacent numbers or pointers of `size` bytes each, from `offset` bytes into a struct.
 * With HK_KIND_STRUCT, the type of those bytes is not known, and they fit anything. A member
 * that such bytes overlap is not compared, as it may lie elsewhere among them.
 * HK_MEMBER_OF(type, name) and HK_ARRAY_MEMBER_OF(type, name) initialise one. */
typedef struct hk_member {
  uint32_t kind, size, offset, count;
} hk_member;

/* The contents of a struct, union, vector, array or complex number, with all nesting flattened.
 * Members of a union overlap, and padding has no member. All zero: the contents are not known. */
typedef struct hk_layout {
  const hk_member *members;
  uint32_t member_count;
  uint32_t size; /* of the whole, in bytes */
} hk_layout;

/* HK_ERROR_SIGNATURE unless data laid out as `given` fits a kernel that expects `wanted`: the sizes
 * are equal, and `given` has each of the kernel's members, with the same type and offset. */
HK_API hk_status hk_layout_check(const hk_layout *given, const hk_layout *wanted);

/* As a `param_count`: the parameters are whatever the compiler finds. See hk_kernel_signature. */
#define HK_PARAMS_INFERRED SIZE_MAX

typedef struct hk_entry {
  const char *name; /* an identifier; on CUDA also an expression such as "ns::sum<int, 128>" */
  const hk_param *params;
  size_t param_count;
  const void *extension; /* NULL, or an hk_entry_layouts */
} hk_entry;

typedef enum hk_code_format {
  HK_FORMAT_SOURCE = 0, /* C, CUDA C++ or OpenCL C, as the target wants */
  HK_FORMAT_PTX = 1,
  HK_FORMAT_CUBIN = 2,
  HK_FORMAT_FATBIN = 3,
  HK_FORMAT_SPIRV = 4,
  HK_FORMAT_OPENCL_BINARY = 5, /* from CL_PROGRAM_BINARIES, on a like device */
  HK_FORMAT_ARCHIVE = 6        /* CUDA, among the links: a static library such as libcudadevrt.a */
} hk_code_format;

/* A piece of code in memory: a header, or something to link. */
typedef struct hk_part {
  const char *name; /* what #include calls a header, such as "lib/math.h"; otherwise for logs */
  const void *data;
  size_t size;     /* 0 if `data` is a string */
  uint64_t format; /* an hk_code_format */
} hk_part;

/* A generator makes the code for one target and list of options, and hands it to `output`. It runs
 * only when no tier has the result, perhaps on several threads for different targets and options.
 * A lookup of its own kernel, or a refresh of its cache, fails there with HK_ERROR_INVALID. It may
 * throw or call longjmp. */
typedef struct hk_output hk_output;
typedef hk_status hk_generate_fn(void *user, hk_target *target, const hk_options *options,
                                 hk_output *output);

/* These copy their input. `size` is 0 if `data` is a string. */
HK_API hk_status hk_output_code(hk_output *output, hk_code_format format, const void *data,
                                size_t size);
HK_API hk_status hk_output_metadata(hk_output *output, const void *bytes, size_t size);
/* Gives the reason for a failure, and returns `status`. HK_ERROR_COMPILE is remembered. */
HK_API hk_status hk_output_fail(hk_output *output, hk_status status, const char *message);

/* The code is `text`, or `data`, or what `generate` makes, or else the file at `path`, read now. */
typedef struct hk_source {
  size_t struct_size; /* sizeof(hk_source) */
  const char *text;
  const char *path; /* beside the others: its name in logs, and where quoted includes are sought */
  /* NULL, or a NULL-terminated list of directories. Every file under them counts as an input,
   * whether or not the compiler reads it. */
  const char *const *depends;

  uint64_t format; /* an hk_code_format */
  const void *data;
  size_t size;

  const hk_part *headers; /* found before any file */
  size_t header_count;
  const hk_part *links; /* CUDA: linked with the code; the flag -dlto optimises across them */
  size_t link_count;
  const char *compiler; /* host: one program, in place of the setting `cc` */

  /* The key must decide all that `generate` makes, apart from the backend, the architecture, the
   * options, the entries and the generator's own code. */
  const void *key;
  size_t key_size;
  hk_generate_fn *generate;
  void *user;
  void (*release)(void *user); /* NULL, or called when the last definition ends */
  /* With NULL, what `generate` makes serves only that function in that build of its program. A
   * version stands in for the function, so change it whenever the output may change. */
  const char *generator_version;
} hk_source;

/* One source, compiled once for all its entries; fills out_defs[0..count). Copies everything. */
HK_API hk_status hk_def_create(const hk_source *source, const hk_entry *entries, size_t count,
                               hk_def **out_defs);
/* A closure: the same code with its first `count` arguments captured by value. `values[i]` points
 * at argument i. Equal bytes give the same counted closure. It keeps `def`'s code alive. */
HK_API hk_status hk_def_bind(hk_def *def, void *const *values, size_t count, hk_def **out);
/* Does all that a lookup does short of loading: finds or compiles the code, stores it, and checks
 * the signature. It also works on a target that only compiles, such as "cuda,arch=sm_90". */
HK_API hk_status hk_def_compile(hk_def *def, hk_target *target, const hk_options *options);
HK_API void hk_def_retain(hk_def *def);
/* The last release frees the definition and its handles, so it must follow all uses of them.
 * Work already queued on a device finishes safely. */
HK_API void hk_def_release(hk_def *def);

/* ---- Lookup and launch ---- */

/* The handle, compiled and loaded if need be; NULL on failure. It is valid until `def` is released.
 * After a thread's first call, a hit takes no lock, allocates nothing and makes no system call. */
HK_API hk_kernel *hk_cached_lookup(hk_def *def, hk_target *target, const hk_options *options);
/* The same, for foreign-function interfaces. */
HK_API hk_status hk_lookup(hk_def *def, hk_target *target, const hk_options *options,
                           hk_kernel **out);

/* Loads the kernel's module if need be, and keeps eviction and trim from unloading it. Pins are
 * counted, and end with the definition's release or the target's close. */
HK_API hk_status hk_kernel_pin(hk_kernel *kernel);
HK_API hk_status hk_kernel_unpin(hk_kernel *kernel);

typedef enum hk_extension_type {
  HK_EXTENSION_CUDA_CLUSTER = 1,
  HK_EXTENSION_CUDA_ATTRIBUTES = 2,
  HK_EXTENSION_OPENCL_ENQUEUE = 3,
  HK_EXTENSION_LAYOUTS = 4,
  HK_EXTENSION_OPENCL_RANGE = 5
} hk_extension_type;

/* A chain holds each type at most once. */
typedef struct hk_extension {
  uint32_t type, size; /* `size` is that of the whole struct */
  const void *next;
} hk_extension;

/* For hk_entry.extension: declares what the entry's structs hold, by value or behind a pointer. */
typedef struct hk_entry_layouts {
  uint32_t type, size;      /* HK_EXTENSION_LAYOUTS, sizeof(hk_entry_layouts) */
  const void *next;         /* NULL */
  const hk_layout *layouts; /* one for each parameter; all zero where there is none to declare */
} hk_entry_layouts;

/* Only the first `dims` sizes count. A zero among those of `grid` launches nothing. With
 * block[0] == 0, `grid` counts threads: OpenCL runs exactly that many, and CUDA rounds up.
 * On the host, a config in which `dims` and all sizes are 0 runs the kernel once. */
typedef struct hk_launch_config {
  uint32_t dims;              /* 1 to 3; 0 means 1 */
  uint32_t grid[3], block[3]; /* blocks, and threads a block */
  uint32_t shared_bytes;      /* dynamic shared memory on CUDA */
  uint64_t flags;             /* 0, or those of <hkcache/cuda.h> */
  void *stream;               /* CUstream or cl_command_queue; NULL is the target's default */
  hk_batch *batch;            /* not NULL: record there instead; see <hkcache/batch.h> */
  const void *extension;      /* NULL, or a chain of structs that begin like hk_extension */
} hk_launch_config;

/* `args[i]` points at argument i; the values are copied before the call returns. A host launch may
 * pass a NULL config. Launching NULL returns this thread's latest lookup failure. */
HK_API hk_status hk_launch(hk_kernel *kernel, const hk_launch_config *config, void *const *args);

#ifdef __cplusplus
}
#endif

#include <hkcache/typed.h>

#endif
