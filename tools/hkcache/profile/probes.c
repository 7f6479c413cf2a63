#include "probes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "../command.h"
#include "observe/profile/probes.h"

/* The probes lie in ../lib/hkcache from the command: in a build, an installation and the wheel. The
 * caller frees the path; NULL if there is no such probe. */
static char *find_probe(const char *backend) {
  char *command_path = realpath("/proc/self/exe", NULL);
  char *path = command_path ? hk_format("%.*s../lib/hkcache/" HK_PROBE_PREFIX "%s.so",
                                        (int)(hk_base_name(command_path) - command_path),
                                        command_path, backend)
                            : NULL;
  char *found = path ? realpath(path, NULL) : NULL;
  free(command_path);
  free(path);
  return found;
}

static bool set_variable(const char *name, const char *value) {
  return setenv(name, value, 1) == 0 || COMMAND_FAIL("cannot set %s: %s", name, strerror(errno));
}

static bool install_injection(const char *probe) {
  const char *theirs = getenv(HK_INJECTION_VARIABLE);
  return (!theirs || hk_is_probe(theirs) || set_variable(HK_NEXT_INJECTION_VARIABLE, theirs)) &&
         set_variable(HK_INJECTION_VARIABLE, probe);
}

/* The last layer is the nearest to the program, so the probe sees the calls as the program made
 * them. A probe that is in the list already, under another `hkcache profile`, is left out. */
static bool install_layer(const char *probe) {
  const char *theirs = getenv(HK_LAYERS_VARIABLE);
  char *copy = strdup(theirs ? theirs : ""), *rest = copy;
  hk_text list = {.failed = !copy};
  for (const char *layer; (layer = strsep(&rest, ":"));)
    if (*layer && !hk_is_probe(layer))
      hk_text_printf(&list, "%s:", layer);
  hk_text_puts(&list, probe);
  bool is_set =
      list.failed ? COMMAND_FAIL("out of memory") : set_variable(HK_LAYERS_VARIABLE, list.data);
  hk_text_free(&list);
  free(copy);
  return is_set;
}

bool probes_install(void) {
  char *cuda = find_probe("cuda"), *opencl = find_probe("opencl");
  bool installed = (!cuda || install_injection(cuda)) &&
                   (!opencl || strchr(opencl, ':') || install_layer(opencl));
  free(cuda);
  free(opencl);
  return installed;
}

void probes_note_missing(profile *p) {
  char *cuda = find_probe("cuda"), *opencl = find_probe("opencl");
  if (!cuda && (!p->process_count || access("/dev/nvidiactl", F_OK) == 0))
    hk_strings_add(
        &p->notes,
        "CUDA calls that did not go through hkcache are not seen, because ../lib/hkcache beside "
        "this command has no CUDA probe. Building it needs CUPTI's headers.");
  if (!opencl && !p->process_count)
    hk_strings_add(
        &p->notes,
        "OpenCL calls that did not go through hkcache are not seen, because ../lib/hkcache beside "
        "this command has no OpenCL probe. Building it needs CL/cl_layer.h.");
  if (opencl && strchr(opencl, ':'))
    hk_strings_add(
        &p->notes,
        "OpenCL calls that did not go through hkcache are not seen, because " HK_LAYERS_VARIABLE
        " cannot name a path with a colon. Install hkcache elsewhere.");
  free(cuda);
  free(opencl);
}
