#!/bin/sh
# Builds the sdist, and from it an audited manylinux wheel for each Python, into dist/:
#
#     tools/wheels.sh TOOLS PYTHON...
#
# TOOLS is a folder with the programs of build, wheel, patchelf and auditwheel. A wheel is tagged
# with the oldest C library that it runs on, which the compilers in CC and CXX decide.
set -eu

tools=$(realpath "$1")
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$tools/pyproject-build" --sdist --outdir "$work"
for python in "$@"; do
    "$python" -m pip wheel --no-deps --no-cache-dir --wheel-dir "$work/built" "$work"/*.tar.gz
    "$tools/wheel" unpack --dest "$work/unpacked" "$work"/built/*.whl
    # Some Pythons and compilers link with a search path into their own installation.
    find "$work/unpacked" -name '*.so' -exec "$tools/patchelf" --remove-rpath {} \;
    # The CPU back end finds its engine beside itself.
    "$tools/patchelf" --set-rpath '$ORIGIN' "$work"/unpacked/*/cuferry/_backends/cpu/*runtime*.so
    "$tools/wheel" pack --dest-dir "$work/built" "$work"/unpacked/*
    PATH="$tools:$PATH" auditwheel repair --strip --wheel-dir dist "$work"/built/*.whl
    rm -r "$work/built" "$work/unpacked"
done
mv "$work"/*.tar.gz dist
