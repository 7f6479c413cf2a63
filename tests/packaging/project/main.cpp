#include <cstdio>

#include <hkcache/hk.h>

HK_KERNEL(twice, "void twice(int n, float *x) { while (n--) x[n] *= 2; }", (int, n), (float *, x));

int main() {
  float x[] = {1, 2, 3};
  hk_target *target;
  if (hk_target_open(nullptr, "host", &target) ||
      twice_launch(twice_lookup(target, nullptr), nullptr, 3, x)) {
    std::fprintf(stderr, "%s\n", hk_last_error());
    return 1;
  }
  hk_target_close(target);
  std::printf("hkcache %s: %g %g %g\n", hk_version_string(), x[0], x[1], x[2]);
  return hk_version() != HK_VERSION;
}
