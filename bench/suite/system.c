/* What benchmarks ask of the system. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "suite.h"

bool suite_resident_bytes(double *out) {
  char line[128] = "", *resident;
  FILE *file = fopen("/proc/self/statm", "re");
  bool got = file && fgets(line, sizeof line, file);
  if (file)
    fclose(file);
  (void)strtol(line, &resident, 10);
  *out = strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE);
  return got || gb_skip("cannot read /proc/self/statm");
}

static int remove_one(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info, (void)type, (void)walk;
  return remove(path);
}

void suite_remove_tree(const char *path) {
  nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}
