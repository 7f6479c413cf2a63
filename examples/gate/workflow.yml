# Copy to .github/workflows/instructions.yml. It expects launch_loop.c and baseline.json at the top
# of your repository, and hkcache as a submodule in third_party/hkcache.
name: instructions
on: [push, pull_request]
permissions:
  contents: read

jobs:
  gate:
    # Counts depend on the compiler, so the image is a fixed one.
    runs-on: ubuntu-24.04
    defaults:
      run:
        shell: bash # with pipefail, so that tee does not hide the gate's status
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true

      - name: Install hkcache
        run: |
          make -C third_party/hkcache deps NEEDS=demo
          make -C third_party/hkcache -j"$(nproc)"
          sudo make -C third_party/hkcache install
          sudo ldconfig

      - name: Count
        run: |
          cc -O2 -g launch_loop.c $(pkg-config --cflags --libs hkcache hkcache-bench) -o launch_loop
          ./launch_loop current.json

      # To start, or to accept a change, download this file and commit it as baseline.json.
      - uses: actions/upload-artifact@v4
        with:
          name: instructions
          path: current.json

      - name: Gate
        run: hkcache gate --markdown baseline.json current.json | tee -a "$GITHUB_STEP_SUMMARY"
