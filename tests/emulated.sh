#!/usr/bin/env bash
# usage: emulated.sh arm|windows [PYTEST ARGUMENT...]
# Cross-compiles a wheel in build/, and tests it on conda-forge's Python for that platform.
# It needs micromamba, and these Debian packages:
#   arm      qemu-user-static g++-aarch64-linux-gnu
#   windows  wine wine64 g++-mingw-w64-x86-64-posix
set -euo pipefail
cd "$(dirname "$0")/.."
platform=$1
shift
work=$PWD/build/$platform
home=$work/python

case $platform in
arm)
    conda_platform=linux-aarch64 tag=linux_aarch64
    wheel_tags=(manylinux_2_28_aarch64 manylinux_2_27_aarch64 manylinux2014_aarch64)
    compiler=aarch64-linux-gnu-g++ flags="-I$home/include/python3.11" libraries=""
    site=$home/lib/python3.11/site-packages extras=()
    python=("$home/bin/emulated")
    ;;
windows)
    conda_platform=win-64 tag=win_amd64 wheel_tags=(win_amd64)
    compiler=x86_64-w64-mingw32-g++-posix flags="-I$home/include -DMS_WIN64"
    libraries="-static $home/python3.dll"
    site=$home/Lib/site-packages extras=(onnx onnxruntime colorama tzdata) # pip adds the last two only on Windows
    export WINEPREFIX=$work/wine WINEDEBUG=-all WINEPATH="Z:$home;Z:$home/Library/bin"
    export WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d" # wine's own C library lacks what NumPy needs
    mkdir -p "$work" && wine winecfg -v win10
    python=(wine "$home/python.exe")
    ;;
*)
    echo "usage: emulated.sh arm|windows [PYTEST ARGUMENT...]" >&2
    exit 2
    ;;
esac

[ -d "$home" ] || micromamba create --yes --quiet --prefix "$home" --platform "$conda_platform" \
    --channel conda-forge python=3.11
if [ "$platform" = arm ]; then # -0 makes this script sys.executable, for the tests' own processes
    cat >"${python[0]}" <<END
#!/bin/sh
exec qemu-aarch64-static -L /usr/aarch64-linux-gnu -0 "\$0" "$home/bin/python3.11" "\$@"
END
    chmod +x "${python[0]}"
fi
python3 -m venv "$work/tools"
tools=$work/tools/bin
"$tools/pip" install --quiet --upgrade cython setuptools wheel

# The copy keeps the files' times, so that a second run compiles only what has changed.
mkdir -p "$work/source"
tar -c --exclude '*.so' --exclude '*.cpp' --exclude __pycache__ \
    deteval pyproject.toml setup.py README.md LICENSE | tar -x -C "$work/source"
rm -rf "$work/dist" "$work/unpacked"
CC=$compiler CXX=$compiler CXXFLAGS=$flags LDCXXSHARED="$compiler -shared $libraries" \
    "$tools/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work/dist" "$work/source"
"$tools/wheel" unpack --dest "$work/unpacked" "$work"/dist/*.whl
if [ "$platform" = windows ]; then
    find "$work/unpacked" -name '*.abi3.so' -exec sh -c 'mv "$1" "${1%.abi3.so}.pyd"' _ {} \;
fi
"$tools/wheel" pack --dest-dir "$work/dist" "$work"/unpacked/*
"$tools/wheel" tags --remove --platform-tag "$tag" "$work"/dist/*.whl

"$tools/pip" install --quiet --upgrade --target "$site" --python-version 3.11 --only-binary :all: \
    --platform "$tag" "${wheel_tags[@]/#/--platform=}" \
    "$work"/dist/*.whl hypothesis pandas pytest scikit-learn "${extras[@]}"

export PYTHONSAFEPATH=1 # so that the wheel is imported, and not the source in this folder
# Python does not start under wine if a standard stream is a plain file, so all three are pipes.
: | "${python[@]}" -m pytest -m "not slow" "$@" 2>&1 | cat
