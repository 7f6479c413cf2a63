/* The core of hkcache: compile a kernel once, find it again without a lock, and launch it with
 * checked arguments.
 *
 * Any thread may call any function, and the library needs no set-up. A function that fails returns
 * a status other than HK_OK, or NULL if it returns a pointer. It also sets the pointers that it
 * would have given out to NULL, and leaves a message in hk_last_error. Wherever a function takes a
 * cache, NULL means the process's default cache, except in hk_cache_destroy. */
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

/* ---- Objects ---- */

/* A cache holds the settings, the counters and the compiled code that its targets share. */
typedef struct hk_cache hk_cache;
/* A target is where kernels run: the host, or one CUDA or OpenCL device in one context. */
typedef struct hk_target hk_target;
/* Options are a list of compiler flags. Equal lists have the same pointer, and NULL is the empty
 * list. Get one from hk_options_intern. */
typedef struct hk_options hk_options;
/* A definition is one kernel function of a source, which is called an entry point. It belongs to no
 * target, and it has a reference count. */
typedef struct hk_def hk_def;
/* A handle is a definition that has been compiled for one target with one list of options. A lookup
 * returns a handle, and a launch takes one. Its loaded code is called a module. */
typedef struct hk_kernel hk_kernel;
/* A batch records launches, so that they can be submitted together. See <hkcache/batch.h>. */
typedef struct hk_batch hk_batch;

/* ---- Limits ---- */

/* Input that exceeds one of these limits is refused with HK_ERROR_LIMIT. */
#define HK_MAX_SOURCE_BYTES 268435456 /* 256 MiB */
#define HK_MAX_ENTRIES 65536          /* entry points in one source */
#define HK_MAX_NAME_BYTES 65536       /* an entry point's name, or a parameter's type */
#define HK_MAX_PARAMS 1024            /* parameters of one entry point */
#define HK_MAX_PARAM_BYTES 1048576    /* the size of one parameter */
#define HK_MAX_MEMBERS 1024           /* members in one layout */
#define HK_MAX_PARTS 4096             /* one source's headers in memory, or its parts to link */
#define HK_MAX_METADATA_BYTES 1048576 /* a generator's metadata, or its key */
#define HK_MAX_FLAGS 4096             /* flags in one list */
#define HK_MAX_FLAG_BYTES 131071      /* one flag; Linux passes on no longer argument */

/* A kernel that exceeds one of these limits still runs, but is not stored. */
#define HK_MAX_INCLUDE_DEPTH 1000
#define HK_MAX_DEPENDENCIES 262144    /* includes, found or not, of one source */
#define HK_MAX_ENTRY_BYTES 1073741824 /* 1 GiB, for one stored entry */

/* ---- The version ---- */

/* Returns the HK_VERSION of the running library, which may be newer than the headers. */
HK_API uint32_t hk_version(void);
/* Returns the version of the running library as text, such as "1.2.0". */
HK_API const char *hk_version_string(void);

/* ---- Errors ---- */

/* The result of a call. Success is 0, so `if (status)` tests for a failure. */
typedef enum hk_status {
  HK_OK = 0,
  HK_ERROR_INVALID = 1,     /* a bad argument, setting or launch size */
  HK_ERROR_UNAVAILABLE = 2, /* a driver, device or compiler is missing */
  HK_ERROR_COMPILE = 3,     /* the source does not build; the message holds the log */
  HK_ERROR_SIGNATURE = 4,   /* the entry point is missing, or its parameters are not as declared */
  HK_ERROR_STALE = 5,       /* the target was closed, or its cache or context is gone */
  HK_ERROR_LIMIT = 6,       /* a limit of the library or the device was exceeded */
  HK_ERROR_FROZEN = 7,      /* hk_cache_freeze has switched compiling off */
  HK_ERROR_DRIVER = 8,      /* the driver reported an error, or the compiler crashed */
  HK_ERROR_IO = 9,          /* a file could not be read or written */
  HK_ERROR_NO_MEMORY = 10
} hk_status;

/* Returns the status of this thread's last failure. A call that succeeds does not change it. */
HK_API hk_status hk_last_status(void);
/* Returns the message of this thread's last failure, with any compiler log, or "" if nothing has
 * failed. The string is valid until this thread's next failure. */
HK_API const char *hk_last_error(void);
/* Returns the CUresult or cl_int with which a driver reported this thread's last failure, or 0 if
 * the failure did not come from a driver. */
HK_API int hk_last_driver_code(void);
/* Returns the name of a status, such as "HK_ERROR_COMPILE". */
HK_API const char *hk_status_name(hk_status status);

/* ---- Caches ---- */

/* The counters of a cache, which hk_cache_stat reads. An artifact is the result of one compile. A
 * store is a place that keeps artifacts as entries: the cache directory, a bundle or a server. */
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
  HK_STAT_BUNDLE_HITS = 9,     /* disk hits that came from a bundle */
  HK_STAT_DISK_WRITES = 10,    /* entries stored in the directory */
  HK_STAT_DISK_EVICTIONS = 11, /* entries deleted to keep the directory under its caps */
  HK_STAT_STORE_ERRORS = 12,   /* reads and writes of a store that failed */
  HK_STAT_DAMAGED = 13,        /* entries that failed a check, or that a loader refused */
  HK_STAT_UNTRACKED = 14,      /* artifacts not stored, as their inputs are not all known */
  HK_STAT_FILES_HASHED = 15,   /* headers and other inputs that were read and hashed */
  HK_STAT_PROBES = 16,         /* times that a toolchain was examined */
  HK_STAT_GENERATED = 17,      /* calls of generators, failed ones too */
  HK_STAT_GRAPHS_BUILT = 18,   /* graphs that were made for batches */
  HK_STAT_GRAPH_REPLAYS = 19,  /* submits that launched at least one graph */
  HK_STAT_NODE_UPDATES = 20,   /* nodes of graphs that were given new arguments or sizes */
  HK_STAT_REMOTE_WRITES = 21,  /* entries uploaded to the server */
  HK_STAT_REMOTE_WAITS = 22,   /* misses that waited for another process's compile */
  HK_STAT_REMOTE_ERRORS = 23,  /* failed requests to the server, and other trouble with it */
  HK_STAT_REMOTE_SKIPS = 24    /* requests skipped after a failure, or at `remote_flush` */
} hk_stat;

/* Creates a cache. `settings` is NULL, or a NULL-terminated list of strings such as "dir=auto".
 * Each setting is also read from the environment, so HKCACHE_DIR sets `dir`, but the list takes
 * precedence. An unknown name in the list is an error. */
HK_API hk_status hk_cache_create(const char *const *settings, hk_cache **out);
/* Destroys a cache and closes its targets. Other threads that still use those targets get
 * HK_ERROR_STALE. Does nothing for NULL.
 *
 * It cancels background work that has not begun, and waits for the rest. It also waits up to
 * `remote_flush` seconds for uploads to a server. A new cache may get the same address once 16 more
 * caches have been destroyed. */
HK_API void hk_cache_destroy(hk_cache *cache);
/* Rereads the source files and headers, and recompiles the kernels whose inputs have changed. After
 * it returns HK_OK, new launches run the new code, through the handles that you already hold. It
 * also forgets the failures that the cache has remembered.
 *
 * A module keeps its old code if the new source does not compile or does not fit its handles. It
 * also does so if its variables have changed, or if hk_kernel_global has given out an address in
 * it. The other modules are still refreshed, and the call returns one of the failures. */
HK_API hk_status hk_cache_refresh(hk_cache *cache);
/* Unloads the least recently launched modules until `keep` are left, and returns how many it
 * unloaded. It skips modules that are pinned, running or in a batch's graph.
 *
 * The handles stay valid. The next launch loads the module again without compiling, and the
 * module's global variables start from their initial values. */
HK_API size_t hk_cache_trim(hk_cache *cache, size_t keep);
/* Returns the value of a counter, or 0 for an unknown counter. */
HK_API uint64_t hk_cache_stat(hk_cache *cache, hk_stat stat);
/* Describes the latest problem that the cache worked around, such as a store that failed, a damaged
 * entry or a kernel that cannot be stored. Fills `buffer` and returns the full length, as snprintf
 * does. */
HK_API size_t hk_cache_notice(hk_cache *cache, char *buffer, size_t size);

/* ---- Targets ---- */

/* Opens the target that `spec` names:
 *
 *   "host"             C, compiled by the system's compiler and run on the calling thread
 *   "cuda", "cuda:1"   the first CUDA device or the numbered one, in its primary context
 *   "cuda:0,form=ptx"  the same, with kernels compiled to PTX and not to machine code
 *   "cuda,arch=sm_90"  no device: it needs no GPU, and compiles but cannot launch
 *   "opencl:1"         the numbered OpenCL device; "opencl" is the first, and GPUs come first
 *   "auto"             a GPU if there is one, and otherwise the host
 *
 * Opening a target that is already open gives the same pointer. Close it once for each open. */
HK_API hk_status hk_target_open(hk_cache *cache, const char *spec, hk_target **out);
/* Closes a target. After the last close, lookups and launches on it return HK_ERROR_STALE, and you
 * may destroy its context. Does nothing for NULL.
 *
 * The pointer stays safe to pass. Once 16 more of the cache's targets have been closed, a later
 * open of a similar device may return the same pointer. */
HK_API void hk_target_close(hk_target *target);
/* Returns the target that this thread gave to hk_target_set_current, or NULL if it gave none. */
HK_API hk_target *hk_target_current(void);
/* Remembers a target for this thread, and returns the previous one. This does not keep the target
 * open. No call uses the current target by itself, so pass the result of hk_target_current. */
HK_API hk_target *hk_target_set_current(hk_target *target);
/* Returns "host", "cuda" or "opencl", or "" for NULL. The string is never freed. */
HK_API const char *hk_target_backend(const hk_target *target);
/* Returns a name to show to people, such as "cuda:0 (NVIDIA H200)", or "" for NULL. The string is
 * never freed. */
HK_API const char *hk_target_name(const hk_target *target);

/* ---- Options ---- */

/* Turns `count` flags into options. Each flag is one argument of the compiler, such as "-DN=4", and
 * is copied. Equal lists give the same pointer, which stays valid until the process ends, and an
 * empty list gives NULL. The call takes no lock for a list that it has seen before. */
HK_API hk_status hk_options_intern(const char *const *flags, size_t count, const hk_options **out);
/* Does the same as hk_options_intern for one string of flags, such as "-DN=4 -DT=float". White
 * space separates the flags, except inside quotes or after a backslash. The quotes and backslashes
 * are removed, as in a shell. */
HK_API hk_status hk_options_split(const char *line, const hk_options **out);

/* ---- Parameters ---- */

/* The broad class of a parameter's type. */
typedef enum hk_kind {
  HK_KIND_INTEGER = 1, /* signed or unsigned; also bool and enums */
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

/* Makes the `flags` of an hk_param that points at an integer or floating type, such as
 * `HK_POINTEE(HK_KIND_FLOAT, 4)` for `float *`. With flags of 0, the type that a pointer points at
 * is not checked. */
#define HK_POINTEE(kind, size) ((kind) | (size) << 8)
/* Makes the `flags` of an hk_param for a struct, vector or complex number whose members all have
 * one type, such as `float4`, or for a pointer to one. Only your own declarations use it. The
 * compiler's signature describes such a type with an hk_layout. */
#define HK_ELEMENTS(kind, size) (HK_POINTEE(kind, size) | 1 << 16)

/* Describes one parameter of a kernel. Make one with HK_PARAM, as in `HK_PARAM(float *)`, or with
 * hk_param_parse. `kind` is an hk_kind, and `size` and `align` are in bytes. `type` is the C
 * spelling to use in messages, or NULL. */
typedef struct hk_param {
  uint32_t kind, size, align, flags;
  const char *type;
} hk_param;

/* Describes a parameter from its C type, for callers that cannot use the macro HK_PARAM. It takes
 * types such as "const float *", "uint32_t", "__half2" and "float4 *", and those of
 * <hkcache/opencl.h>. A pointer to an unknown type fits any pointer. The string is not copied:
 * `out->type` points at `type`. */
HK_API hk_status hk_param_parse(const char *type, hk_param *out);

/* Describes `count` adjacent numbers or pointers of `size` bytes each, which begin `offset` bytes
 * into a struct. Make one with HK_MEMBER_OF or HK_ARRAY_MEMBER_OF.
 *
 * The kind HK_KIND_STRUCT marks bytes whose type is not known, and those fit anything. A member of
 * the other layout that overlaps such bytes is not compared, because it could lie anywhere among
 * them. */
typedef struct hk_member {
  uint32_t kind, size, offset, count;
} hk_member;

/* Lists the members of a struct, union, vector, array or complex number, with all nesting
 * flattened. The members of a union overlap, and padding has no member. A layout that is all zero
 * means that the members are not known. */
typedef struct hk_layout {
  const hk_member *members;
  uint32_t member_count;
  uint32_t size; /* of the whole, in bytes */
} hk_layout;

/* Checks that data with the layout `given` fits a kernel that expects the layout `wanted`. The
 * sizes must be equal, and `given` must have each member of `wanted`, with the same type and
 * offset. Otherwise it returns HK_ERROR_SIGNATURE. */
HK_API hk_status hk_layout_check(const hk_layout *given, const hk_layout *wanted);

/* ---- Sources and definitions ---- */

/* Use this as the `param_count` of an hk_entry to accept whatever parameters the compiler finds.
 * hk_kernel_signature lists them. */
#define HK_PARAMS_INFERRED SIZE_MAX

/* Declares an entry point: the name of a kernel function, and the parameters that you will pass to
 * it. The first lookup checks them against the compiled code. */
typedef struct hk_entry {
  const char *name; /* an identifier; on CUDA also an expression such as "ns::sum<int, 128>" */
  const hk_param *params;
  size_t param_count;
  const void *extension; /* NULL, or an hk_entry_layouts */
} hk_entry;

/* The language or binary format of a piece of code. */
typedef enum hk_code_format {
  HK_FORMAT_SOURCE = 0, /* C, CUDA C++ or OpenCL C, depending on the target */
  HK_FORMAT_PTX = 1,
  HK_FORMAT_CUBIN = 2,
  HK_FORMAT_FATBIN = 3,
  HK_FORMAT_SPIRV = 4,
  HK_FORMAT_OPENCL_BINARY = 5, /* from CL_PROGRAM_BINARIES, on the same kind of device */
  HK_FORMAT_ARCHIVE = 6        /* a static library in the `links` of a CUDA source */
} hk_code_format;

/* A piece of code in memory: a header, or something to link. */
typedef struct hk_part {
  const char *name; /* a header's name in #include, such as "lib/math.h", or a name for logs */
  const void *data;
  size_t size;     /* 0 if `data` is a string */
  uint64_t format; /* an hk_code_format */
} hk_part;

/* Receives what a generator makes. It is valid during the call of the generator. */
typedef struct hk_output hk_output;
/* A generator is your function that makes the code for one target and one list of options, and
 * hands it to hk_output_code. It runs only when neither memory nor a store has its result. It may
 * run on several threads at once, for different targets or options.
 *
 * A generator may throw or call longjmp. If it looks up its own kernel or refreshes its cache, that
 * call fails with HK_ERROR_INVALID. */
typedef hk_status hk_generate_fn(void *user, hk_target *target, const hk_options *options,
                                 hk_output *output);

/* Gives a generator's code to the library, which copies it. `size` may be 0 if `data` is a
 * string. */
HK_API hk_status hk_output_code(hk_output *output, hk_code_format format, const void *data,
                                size_t size);
/* Stores a copy of some bytes of your own with the generated code. hk_kernel_metadata returns them,
 * even in a later process in which the generator does not run. */
HK_API hk_status hk_output_metadata(hk_output *output, const void *bytes, size_t size);
/* Gives the reason why a generator failed, and returns `status` for the generator to return. The
 * lookup then fails with this message. If the status is HK_ERROR_COMPILE, the cache remembers the
 * failure, and does not call the generator again until a refresh. */
HK_API hk_status hk_output_fail(hk_output *output, hk_status status, const char *message);

/* Says where a kernel's code comes from. Set `struct_size` and one of `text`, `data`, `generate`
 * and `path`, and leave the members that you do not need at zero. A file is read when the
 * definition or program is created, and again by hk_cache_refresh. */
typedef struct hk_source {
  size_t struct_size; /* sizeof(hk_source) */
  const char *text;   /* the code as a string */
  /* The file that holds the code. If the code is given in another way, this only names it in logs,
   * and quoted includes are sought in this path's directory. */
  const char *path;
  /* NULL, or a NULL-terminated list of directories. Every file under them counts as an input,
   * whether or not the compiler reads it. */
  const char *const *depends;

  uint64_t format;  /* an hk_code_format */
  const void *data; /* the code as `size` bytes */
  size_t size;

  const hk_part *headers; /* headers in memory, which #include finds before the search path */
  size_t header_count;
  const hk_part *links; /* on CUDA, parts to link in; the flag -dlto optimises across them */
  size_t link_count;
  const char *compiler; /* on the host, a program to run in place of the setting `cc` */

  /* A generator's output is cached under `key`, so the key must cover all that the output depends
   * on. The library adds the backend, the architecture, the options, the entry points and the
   * generator's own code. */
  const void *key;
  size_t key_size;
  hk_generate_fn *generate;
  void *user;                  /* passed to `generate` and `release` */
  void (*release)(void *user); /* NULL, or called when the last definition is freed */
  /* If this is NULL, cached output is reused only for the same function in the same build of your
   * program. Otherwise all generators with this version share their output, so change the version
   * whenever the output may change. */
  const char *generator_version;

  /* If not 0, `data` is a cubin that another cache keeps, and there are no `links`. It is loaded
   * but not stored, and so counts as no compile. */
  uint64_t is_only_loaded;
} hk_source;

/* Creates a definition for each of `count` entry points of a source, and writes them to the array
 * `out_defs`. The entry points share one compile and one module. The call copies its input and
 * compiles nothing. Release each definition with hk_def_release. */
HK_API hk_status hk_def_create(const hk_source *source, const hk_entry *entries, size_t count,
                               hk_def **out_defs);
/* Creates a closure: a definition with the same code as `def`, whose first `count` arguments are
 * fixed. `values[i]` points at argument i, which is copied. Binding equal bytes again gives the
 * same closure, with one more reference. A closure keeps the code of `def` alive until you release
 * it with hk_def_release. */
HK_API hk_status hk_def_bind(hk_def *def, void *const *values, size_t count, hk_def **out);
/* Finds or compiles the code, stores it and checks its signature, as a lookup does, but does not
 * load it. It therefore also works on a target that only compiles, such as "cuda,arch=sm_90". */
HK_API hk_status hk_def_compile(hk_def *def, hk_target *target, const hk_options *options);
/* Adds a reference to a definition. Does nothing for NULL. */
HK_API void hk_def_retain(hk_def *def);
/* Drops a reference. The last release frees the definition and its handles, so no thread may use
 * them during or after it. Work that is already queued on a device finishes safely. Does nothing
 * for NULL. */
HK_API void hk_def_release(hk_def *def);

/* ---- Lookup and launch ---- */

/* Returns the handle for a definition on a target with these options, or NULL on failure. It
 * compiles and loads the kernel if that is needed. The handle is valid until the definition's last
 * release, and needs no release of its own.
 *
 * After a thread's first call, finding a handle that exists takes no lock, allocates nothing and
 * makes no system call. */
HK_API hk_kernel *hk_cached_lookup(hk_def *def, hk_target *target, const hk_options *options);
/* Does the same as hk_cached_lookup, but returns a status and writes the handle to `out`. */
HK_API hk_status hk_lookup(hk_def *def, hk_target *target, const hk_options *options,
                           hk_kernel **out);

/* Loads the kernel's module if that is needed, and keeps eviction and hk_cache_trim from unloading
 * it. Pins are counted. They also end when the definition is freed or the target is closed. */
HK_API hk_status hk_kernel_pin(hk_kernel *kernel);
/* Undoes one call of hk_kernel_pin. */
HK_API hk_status hk_kernel_unpin(hk_kernel *kernel);

/* The `type` of each extension struct. */
typedef enum hk_extension_type {
  HK_EXTENSION_CUDA_CLUSTER = 1,
  HK_EXTENSION_CUDA_ATTRIBUTES = 2,
  HK_EXTENSION_OPENCL_ENQUEUE = 3,
  HK_EXTENSION_LAYOUTS = 4,
  HK_EXTENSION_OPENCL_RANGE = 5
} hk_extension_type;

/* The first members of every extension struct. Extensions add optional data to an hk_launch_config
 * or an hk_entry. Link several through `next`, and use each type at most once. */
typedef struct hk_extension {
  uint32_t type, size; /* `size` is that of the whole struct */
  const void *next;
} hk_extension;

/* An extension for an hk_entry. It declares the members of the structs that the kernel takes, by
 * value or through a pointer, so that the lookup checks them too. */
typedef struct hk_entry_layouts {
  uint32_t type, size;      /* HK_EXTENSION_LAYOUTS, sizeof(hk_entry_layouts) */
  const void *next;         /* NULL */
  const hk_layout *layouts; /* one for each parameter; all zero where there is none to declare */
} hk_entry_layouts;

/* Says how many threads a launch runs, and where. Members that you do not need stay zero.
 *
 * `grid` counts blocks and `block` counts the threads in each, along the first `dims` axes. If
 * `block[0]` is 0, `grid` counts threads instead: OpenCL runs exactly that many, and CUDA picks a
 * block size and rounds up.
 *
 * A zero among the used sizes of `grid` launches nothing. The exception is a host launch in which
 * `dims` and all sizes are 0, which runs the kernel once. */
typedef struct hk_launch_config {
  uint32_t dims;              /* 1 to 3; 0 means 1 */
  uint32_t grid[3], block[3]; /* blocks in the grid, and threads in a block */
  uint32_t shared_bytes;      /* dynamic shared memory on CUDA */
  uint64_t flags;             /* 0, or those of <hkcache/cuda.h> */
  void *stream;               /* CUstream or cl_command_queue; NULL is the target's default */
  hk_batch *batch;            /* NULL, or a batch in which to record the launch instead */
  const void *extension;      /* NULL, or a chain of structs that begin like hk_extension */
} hk_launch_config;

/* Launches a kernel. `args[i]` points at argument i, and the values are copied before the call
 * returns. A host kernel runs on the calling thread, and its `config` may be NULL.
 *
 * If `kernel` is NULL, the call returns this thread's latest lookup failure. One check after the
 * launch therefore covers the lookup too. */
HK_API hk_status hk_launch(hk_kernel *kernel, const hk_launch_config *config, void *const *args);

#ifdef __cplusplus
}
#endif

#include <hkcache/typed.h>

#endif
