#!/usr/bin/env bash
# Each way to install the Python package runs its main job, outside the checkout.
inherited=${MAKEFLAGS:-}
# shellcheck source=tests/packaging/routes.sh
source tests/packaging/routes.sh

cat >"$project/job.py" <<'END'
import array, hkcache as hk
y = array.array("f", [1, 2, 3])
hk.Program("void scale(int n, float a, float *y) { while (n--) y[n] *= a; }").scale(3, 2.0, y)
print("hkcache", hk.__version__, *y)
END
unset PYTHONPATH
export XDG_CACHE_HOME=$scratch/cache PIP_DISABLE_PIP_VERSION_CHECK=1
# make's switches, so that pip's build finds the library under test up to date.
switches=
[[ $inherited != *'-- '* ]] || switches="-- ${inherited#*-- }"

# installs NAME WHAT: into a new environment, where the job and the command then run.
installs() {
  local environment="$scratch/$1 environment" tools
  tools=$(tools/python/environment.sh "$HK_TEST_BUILD/python-wheel" 'hatchling>=1.27' auditwheel patchelf wheel)
  "${PYTHON:-python3}" -m venv --without-pip "$environment"
  "$tools" -m pip --python "$environment/bin/python" install --quiet --no-compile "$2"
  cd "$project"
  PATH=$environment/bin:$PATH
  [[ $(python job.py) == "hkcache $version 2.0 4.0 6.0" ]]
  hkcache list | grep scale
  hkcache profile -- python job.py 2>&1 | grep scale
  package=$(python -c 'import hkcache; print(hkcache.__path__[0])')
  [[ $package == "$environment"/* && -e $package/py.typed && -e $package/_core.pyi ]]
  diff -r -x __pycache__ "$OLDPWD/src/python/hkcache/triton" "$package/triton"
  cmp "$OLDPWD/CHANGELOG.md" "$package"-*.dist-info/extra_metadata/CHANGELOG.md
  probes_work "$package/bin/hkcache"
}

pip_installs_the_checkout() {
  MAKEFLAGS=$switches installs checkout "$PWD"
}

# The repository holds the working tree, whether or not that has been committed.
pip_installs_from_git() {
  mkdir "$scratch/repository"
  git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT - |
    tar -xC "$scratch/repository"
  git -C "$scratch/repository" init --quiet
  git -C "$scratch/repository" add .
  git -C "$scratch/repository" -c user.name=test -c user.email=test@example.invalid commit -qm tree
  # test_fetch.sh builds the library from such a repository, so only the extension is built here.
  MAKEFLAGS="CFLAGS=-O0 PYTHON_LIBRARY=$HK_TEST_BUILD/lib/libhkcache.a PYTHON_COMMAND=$HK_TEST_BUILD/bin/hkcache" \
    installs git "git+file://$scratch/repository"
}

the_wheel_carries_its_libraries_and_their_licences() {
  rm -rf "$HK_TEST_BUILD/wheel"
  MAKEFLAGS=$switches make wheel
  installs wheel "$HK_TEST_BUILD"/wheel/*.whl
  ldd "$package"/_core.*.so "$package/bin/hkcache" | grep '=>' >"$scratch/linked"
  grep 'liburcu-bp.* => .*/hkcache.libs/' "$scratch/linked"
  fails grep -vE '/hkcache\.libs/|\b(libc|libm|libdl|libpthread|libgcc_s|libz)\.so' "$scratch/linked"
  grep -rl 'GNU LESSER GENERAL PUBLIC LICENSE' "$package"-*.dist-info/licenses/*urcu*
}

check pip_installs_the_checkout
check pip_installs_from_git
check the_wheel_carries_its_libraries_and_their_licences
