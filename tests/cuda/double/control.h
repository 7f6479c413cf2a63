/* What tests may set and read in the driver's test double, through its symbol `double_control`.
 * Do either only while no other thread is in the driver. */
#ifndef HK_TESTS_CUDA_DOUBLE_CONTROL_H
#define HK_TESTS_CUDA_DOUBLE_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The tests of all backends include this too, and must build without the toolkit. */
#if HK_WITH_CUDA
#include <cuda.h>
#endif

/* Devices 0 and 1 are sm_90, and device 2 is sm_80. */
#define DOUBLE_DEVICES 3

/* The double cannot read machine code. If a module has a kernel whose name is this and a number,
 * each of its kernels stores that number where its first argument points. Others do nothing. */
#define DOUBLE_STORES "double_stores_"
/* A kernel whose own symbol holds this and a number stores that number instead, so a test can tell
 * which kernel of a module ran: `yields_1` and `ns::yields_2`. In a namespace's name, put an
 * underscore after the number, since the symbol goes on with digits: `yields_3_::k`. */
#define DOUBLE_YIELDS "yields_"
/* A kernel whose symbol holds this adds 1 to the first int of its module's variable `counter`. */
#define DOUBLE_BUMPS "bumps_"

/* It refuses PTX that holds this. */
#define DOUBLE_BAD_INSTRUCTION "no_such_instruction"

/* What the double reports of every device and kernel. */
enum { DOUBLE_PROCESSORS = 4, DOUBLE_THREADS_A_PROCESSOR = 2048, DOUBLE_REGISTERS = 24 };
enum { DOUBLE_STREAM_PRIORITY = -2 };

typedef struct double_settings {
  int init_result;     /* what cuInit answers */
  int version;         /* of the driver, such as 12040; 0 takes any PTX */
  int capability;      /* not 0: that of every device */
  int fail_in;         /* N > 0: the Nth call from now runs out of memory, and does nothing */
  int argument_bytes;  /* how much of its first argument a launch records */
  int traced_params;   /* the first four bytes of so many arguments go into the trail */
  bool trails_symbols; /* the trail knows a kernel by its symbol, whichever module has it */
  int launch_delay_us; /* that each launch keeps its caller waiting */
  int kernel_us;       /* that events show for each launch */
} double_settings;

typedef struct double_launch {
  char name[128];
  unsigned grid[3], block[3], shared_bytes;
  int device;
  void *stream;
  bool from_ptx;
  int architecture;
#if HK_WITH_CUDA
  CUlaunchAttribute attributes[8];
#endif
  unsigned attribute_count;
  unsigned char argument[256];
} double_launch;

/* What the double notes of the first DOUBLE_NODES nodes of a graph that is built node by node. */
enum { DOUBLE_NODES = 64 };
typedef struct double_node {
  unsigned long long follows; /* a bit for each node that it depends on, directly or not */
  unsigned attributes;        /* a bit for the id of each that was set */
  int priority;
  bool has_programmatic_edge;
} double_node;

typedef struct double_state {
  double_settings settings;
  long launches, loads, unloads, modules, allocations, events;
  long lazy_loads; /* functions that their first launch had to load */
  long stalls;     /* loads and unloads that had to wait for a queued kernel */
  long calls_after_fork;
  long graphs, node_updates; /* of those built node by node, executable ones included */
  unsigned long long trail;  /* a digest of the kernels, sizes and order of all launches */
  int retains[DOUBLE_DEVICES];
  double_launch last;
  size_t last_node_count; /* of the graph that was launched last */
  double_node last_nodes[DOUBLE_NODES];
  /* Calls that a real driver may refuse, or may carry out on something else. */
  long misuses;
  const char *last_misuse;
} double_state;

/* A call of an entry point, as the double of CUPTI hears of it through the symbol `double_tracer`.
 */
typedef struct double_call {
  const char *function, *kernel;
  void *stream;
  size_t bytes;
  int result;
  uint64_t correlation; /* for the tracer to keep from the call to its return */
} double_call;

typedef void double_tracer_fn(double_call *call, bool has_returned);

#endif
