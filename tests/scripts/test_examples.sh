#!/usr/bin/env bash
# The examples do what they say.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

# await PATTERN FILE
await() {
  for _ in {1..600}; do
    grep -q "$1" "$2" && return
    sleep 0.1
  done
  return 1
}

live_edit_follows_the_file() {
  "$HK_TEST_BUILD/examples/live_edit" "$scratch/draw.c" 200 >"$scratch/out" 2>&1 &
  trap 'kill $!' EXIT
  await '^####\.\.\.\.' "$scratch/out"
  sed -i "s/'#'/oops/" "$scratch/draw.c"
  await 'kept the old code' "$scratch/out"
  sed -i "s/oops/'@'/" "$scratch/draw.c"
  await '@@@@\.\.\.\.' "$scratch/out"
}

solver_gets_the_same_residuals_both_ways() {
  "$HK_TEST_BUILD/examples/solver" host >"$scratch/solved"
  grep -E '^batched +[0-9.]+ ms' "$scratch/solved"
  grep 'the same at every step, and falling' "$scratch/solved"
}

tensor() { "$HK_TEST_BUILD/examples/tensor" "$@" >"$scratch/out" 2>&1; }

# first_run GENERATED COMPILED: the second must have done nothing, and both must have been right.
first_run() {
  grep "^run 1 .*: $1 generated, $2 compiled; matches" "$scratch/out"
  grep '^run 2 .*: 0 generated, 0 compiled; matches' "$scratch/out"
}

tensor_is_keyed_on_names_types_and_formats() {
  export HKCACHE_DIR=$scratch/tensors
  for annotation in A:dense A:csr A:float; do
    tensor 'y(i) = A(i,j) * x(j)' "$annotation" i=37 j=11
    first_run 1 1
  done
  tensor 'y(i) = B(i,j) * x(j)'
  first_run 1 1
  tensor ' y( i )=A(i, j)*x(j) ' A:csr i=5 j=300
  first_run 0 0
}

the_command_shows_what_tensor_generated() {
  export HKCACHE_DIR=$scratch/generated
  tensor 'y(i) = A(i,j) * x(j)' A:csr
  hkcache=$HK_TEST_BUILD/bin/hkcache
  id=$("$hkcache" list | awk '$3 == "host/generated" { print $1 }')
  "$hkcache" show "$id" | grep 'generated source .* metadata'
  "$hkcache" extract "$id" -o "$scratch/parts"
  grep -F 'col_A[p]' "$scratch/parts/$id.c"
  [[ -s $scratch/parts/$id.metadata && ! -e $scratch/parts/$id.so ]]
  "$hkcache" verify
}

tensor_computes() {
  tensor "$@" || { cat "$scratch/out" && false; }
  first_run 1 1
}

tensor_runs_on_opencl() {
  "$HK_TEST_BUILD/examples/demo" opencl >/dev/null || exit 77
  tensor_computes --target opencl 'C(j,k) = A(i,j) * B(i,k) + 1' A:csr C:float A:float B:float k=7
}

# refuses WORDS ARGUMENT...
refuses() {
  fails tensor "${@:2}"
  grep -F "$1" "$scratch/out"
}

tensor_refuses_what_it_cannot_do() {
  refuses "expected ',' or ')'" 'y(i = x(i)'
  refuses "expected '*', '+' or '-'" 'y(i) = x(i) / 2'
  refuses 'expected a name' 'y(i) = '
  refuses 'multiply them out' 'y(i) = 2 * (x(i) + z(i))'
  refuses 'cannot also be an operand' 'y(i) = y(i)'
  refuses 'indices must differ' 'y(i,i) = x(i)'
  refuses 'another number of indices' 'y(i) = A(i,j) * A(j)'
  refuses 'too many tensors' 'a = b + c + d + e + f + g + h + i'
  refuses 'cannot be csr' 'y(i) = x(i)' x:csr
  refuses 'no format or type' 'y(i) = x(i)' x:coo
  refuses 'must be a number' 'y(i) = x(i)' i=0
  refuses 'is both 24 and 5' 'y(i) = A(i,j) * A(j,i)' j=5
  refuses 'the generator failed: two csr' 'y(i) = A(i,j) * B(i,j)' A:csr B:csr
  refuses 'the generator failed: a sparse result' 'B(i,j) = A(i,j)' B:csr
  refuses 'the generator failed: the diagonal' 't = A(i,i)' A:csr
}

check solver_gets_the_same_residuals_both_ways
check live_edit_follows_the_file
check tensor_is_keyed_on_names_types_and_formats
check tensor_computes 'y(j) = -0.5 * A(i,j) * x(i) + b(j)' A:csr i=9 j=14
check tensor_computes 'C(i,k) = A(i,j) * B(j,k) - D(k,i)' B:csr D:csr C:float i=5 j=8 k=13
check tensor_computes 's = T(i,j,k) * T(i,j,k) * a + M(i,i)' i=3 j=4 k=5
check the_command_shows_what_tensor_generated
check tensor_runs_on_opencl
check tensor_refuses_what_it_cannot_do
