/* A driver as a program without hkcache uses it. The benchmark and the tests profile such a
 * program. Each operation ends the program if it fails. */
#ifndef HK_BENCH_FOREIGN_H
#define HK_BENCH_FOREIGN_H

#include <stdbool.h>
#include <stddef.h>

enum { FOREIGN_BYTES = 16 << 20, FOREIGN_UNAVAILABLE = 77 };

typedef struct foreign_driver {
  /* Exits with FOREIGN_UNAVAILABLE if there is no such device. */
  void (*open)(bool wants_gpu);
  /* Makes the kernel that later launches run. On OpenCL, it loops `spins` times. */
  void (*build)(const char *name, long spins);
  void (*launch)(void);
  void (*finish)(void);
  /* These block, and take at most FOREIGN_BYTES. */
  void (*read)(void *to, size_t bytes);
  void (*write)(const void *from, size_t bytes);
  void (*allocate_and_free)(size_t bytes);
  /* Captures that many launches in a graph, and launches it twice. NULL without graphs. */
  void (*graph)(long launches);
  /* Launches as code for per-thread default streams does. NULL without such streams. */
  void (*launch_per_thread)(void);
} foreign_driver;

extern const foreign_driver foreign_cuda, foreign_opencl;

#endif
