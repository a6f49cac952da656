#!/usr/bin/env bash
# Builds and tests xnnq on other platforms: all of them, or those named. Needs Linux x86-64 with
# micromamba, and Debian's clang, libomp-dev, qemu-user, gcc-aarch64-linux-gnu,
# gcc-mingw-w64-x86-64-posix and wine.
set -euo pipefail
source "$(dirname "$0")/scratch_copy.sh"
python="${PYTHON:-$project/.venv/bin/python}"
read -ra pytest_options <<<"${PYTEST_OPTIONS:---quiet --numprocesses auto --maxprocesses 4}"
kernel_tests=(tests/{fixedpoint,kernels,ops,tensor} tests/targets/test_corpus.py)
version="$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")')"

install_python() {
    [ -d env ] || micromamba create --quiet --yes --prefix "$PWD/env" --channel conda-forge "$@"
}

# $1 is Python's version; the rest are further requirements.
test_on_python() {
    install_python "python=$1" pip
    env/bin/python -m pip install --editable ".[test]" "${@:2}"
    env/bin/xnnq info
    env/bin/python -m pytest --dist loadfile "${pytest_options[@]}"
}

# $1 is the variant that must be chosen, $2 selects the tests, and the rest start Python.
test_emulated() {
    "${@:3}" -m xnnq info | grep -E "^CPU variant: +$1\$"
    # Workers would not be emulated, so there is one process.
    "${@:3}" -m pytest --quiet -m "not huge and not measures_resources" -k "$2" "${kernel_tests[@]}"
}

on_x86() {
    cd "$project"
    unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE  # they would describe the real CPU
    test_emulated "$2" "$2-1" qemu-x86_64 -cpu "$1,check=off" "$python"
}

oldest() {
    enter_copy oldest
    CC=clang LDSHARED="clang -shared" test_on_python 3.10 "numpy==1.26.*"
}

newest() {
    enter_copy newest
    CC=gcc XNNQ_OPENMP=0 test_on_python 3.13
}

nehalem() { on_x86 Nehalem baseline; }

haswell() { on_x86 Haswell avx2; }

# qemu has no AVX-512, so SIMDe turns its intrinsics into those of AVX2.
avx512() {
    enter_copy avx512
    install_python simde=0.8.2
    sed -i -E '/_X86_64_V[34],/ s/, "avx512.*\)/,)/' xnnq/_kernels/variants.py
    sed -i 's/<immintrin.h>/<emulation.h>/; s/"-O3"/"-Og", "-Wno-psabi"/' \
        setup.py xnnq/_kernels/simd/avx512.h
    CPATH=tools:env/include XNNQ_VARIANTS="avx512 avx512bw" build_kernels "$python"
    test_emulated avx512 "not avx512-3 and not avx512bw-3" "$python"
}

# Nor has it AVX-VNNI, whose one instruction is spelled with those of AVX2.
avx_vnni() {
    enter_copy avx_vnni
    sed -i 's/, "avxvnni")/,)/' xnnq/_kernels/variants.py
    sed -i 's/_mm256_dpbusd_avx_epi32/dpbusd/; s/<immintrin.h>/<dpbusd.h>/' xnnq/_kernels/simd/avx2.h
    CPATH=tools XNNQ_VARIANTS="avx_vnni avx2" build_kernels "$python"
    test_emulated avx_vnni "not avx2 and not baseline" "$python"
}

aarch64() {
    enter_copy aarch64
    local compiler=aarch64-linux-gnu-gcc
    install_python --platform linux-aarch64 --no-pyc "python=$version"
    "$python" -m pip install --upgrade --target packages --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy ml_dtypes flatbuffers safetensors tqdm pytest hypothesis
    CC=$compiler LDSHARED="$compiler -shared" CFLAGS="-I$PWD/env/include/python$version" \
        SETUPTOOLS_EXT_SUFFIX=.so build_kernels "$python"
    PYTHONPATH="$PWD/packages" test_emulated neon_dot "neon_dot-1 or baseline-1" \
        qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu neoverse-n1 env/bin/python
}

# Cross-compiled by MinGW-w64, and run by Windows' own Python and C runtime under Wine.
windows() {
    enter_copy windows
    install_python --platform win-64 --no-pyc "python=$version"
    "$python" -m pip install --upgrade --target packages --only-binary :all: --platform win_amd64 \
        numpy ml_dtypes flatbuffers safetensors tqdm colorama pytest hypothesis
    CC=x86_64-w64-mingw32-gcc-posix SETUPTOOLS_EXT_SUFFIX=.pyd build_kernels "$python" \
        --compiler mingw32 -I env/include -L env/libs -l "python${version/./}"
    export WINEPREFIX="$PWD/wine" WINEDEBUG=-all WINEDLLOVERRIDES=ucrtbase=n,b PYTHONPATH=packages
    wine env/python.exe -m xnnq demo
    wine env/python.exe -m pytest --quiet tests/{fixedpoint,ops,tensor}
}

# $1 is a core, $2 its part number, and $3 its features beyond those of Armv8.0.
emulated_python() {
    local root="$PWD/roots/$1" cpu
    mkdir -p "$root/proc"
    ln -sfn /usr/aarch64-linux-gnu/lib "$root/lib"
    # XNNPACK picks its kernels by this file, and crashes on the host's.
    for ((cpu = 0; cpu < $(nproc --all); cpu++)); do
        printf '%s\t: %s\n' processor $cpu Features "fp asimd $3" "CPU implementer" 0x41 \
            "CPU architecture" 8 "CPU variant" 0x0 "CPU part" "$2" "CPU revision" 0
        echo
    done >"$root/proc/cpuinfo"
    printf '#!/usr/bin/env bash\nPYTHONPATH=%q exec qemu-aarch64 -cpu %s -L %q %q "$@"\n' \
        "$PWD/packages" "$1" "$root" "$PWD/env/bin/python" >"$1"
    chmod +x "$1"
}

# xnnq runs on this machine, and only LiteRT's aarch64 wheel is emulated.
litert_arm64() {
    mkdir -p "$project/build/litert_arm64"
    cd "$project/build/litert_arm64"
    local version
    version="$("$python" -c 'import importlib.metadata as m; print(m.version("ai-edge-litert"))')"
    install_python --platform linux-aarch64 --no-pyc python=3.11 libstdcxx
    "$python" -m pip install --upgrade --target packages --no-deps --only-binary :all: \
        --python-version 3.11 --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 \
        "ai-edge-litert==$version" numpy flatbuffers
    emulated_python cortex-a76 0xd0b "atomics fphp asimdhp asimdrdm asimddp"
    emulated_python cortex-a53 0xd03 ""
    export XNNQ_ARM64_PYTHONS="$PWD"
    cd "$project"
    "$python" -m pytest "${pytest_options[@]}" tests/targets/test_arm64_live.py
}

huge() {
    cd "$project"
    "$python" -m pytest --quiet -m huge
}

[ $# -gt 0 ] || set -- oldest newest nehalem haswell avx512 avx_vnni aarch64 windows litert_arm64 huge
for platform in "$@"; do
    echo "== $platform"
    ("$platform")
done
