#!/usr/bin/env bash
# Tests the two vector headers that an AVX2 machine never runs: avx512.h, through SIMDe's emulation
# of its intrinsics, and portable.h. Needs SIMDe 0.8 on CPATH. Arguments go to pytest.
set -euo pipefail
project="$(cd "$(dirname "$0")/.." && pwd)"
python="${PYTHON:-$project/.venv/bin/python}"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
git -C "$project" ls-files -z --cached --others --exclude-standard |
    tar -C "$project" --null --ignore-failed-read -T - -cf - | tar -C "$scratch" -xf -
cd "$scratch"

sed -i 's/^    "avx512": .*/    "avx512": _X86_64_V3,/; /^    "avx2": /d' xnnq/_kernels/variants.py
sed -i 's|#include <immintrin.h>|#include "emulation.h"|' xnnq/_kernels/simd/avx512.h
cp tools/emulation.h xnnq/_kernels/simd/
"$python" -m pip install --quiet --disable-pip-version-check "setuptools>=77" "Cython>=3.1"
CFLAGS="-DXNNQ_PORTABLE -Wno-psabi" "$python" setup.py --quiet build_ext --inplace >build.log 2>&1 ||
    { grep -m 40 -E 'error|Error' build.log; exit 1; }
XNNQ_CORPUS="${XNNQ_CORPUS:-$project/../shared}" "$python" -m pytest -k "avx512-1 or baseline-1" "$@"
