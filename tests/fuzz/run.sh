#!/usr/bin/env bash
# usage: run.sh PYTHON SECONDS [TARGET...]      (needs clang, and atheris in that Python)
# Builds a copy of the package with AddressSanitizer and UBSan in build/fuzz, and fuzzes it.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$1 seconds=$2
shift 2
work=$PWD/build/fuzz

rm -rf "$work/source" "$work/site"
mkdir -p "$work/source"
tar -c --exclude '*.so' --exclude '*.cpp' deteval pyproject.toml setup.py README.md LICENSE |
    tar -x -C "$work/source"
# Kernels take the address of an empty array's first item, and never read it.
flags="-fsanitize=address,undefined,float-cast-overflow,fuzzer-no-link"
flags+=" -fno-sanitize=null,pointer-overflow,nonnull-attribute,vptr,function -fno-sanitize-recover=all"
CC=clang CXX=clang++ CFLAGS=$flags CXXFLAGS=$flags LDSHARED="clang -shared" \
    LDCXXSHARED="clang++ -shared" \
    "$python" -m pip install --quiet --no-deps --target "$work/site" "$work/source"

runtime=$("$python" -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so
for target in ${@:-json png records rle text labels saved settings}; do
    LD_PRELOAD="$runtime $(clang++ -print-file-name=libstdc++.so)" PYTHONMALLOC=malloc \
        ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0 PYTHONPATH=$work/site \
        "$python" tests/fuzz/run.py "$target" "$work/corpus/$target" \
        -max_total_time="$seconds" -timeout="${FUZZ_TIMEOUT:-25}" \
        -artifact_prefix="$work/$target-"
done
