"""The CPU variants. setup.py reads this file too, so it imports nothing."""

_X86_64_V3 = ("avx2", "fma", "f16c", "bmi", "bmi2")
_X86_64_V4 = (*_X86_64_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

# Best first. Each feature is both a -m flag of the compiler and a name from cpu.features().
VARIANTS: dict[str, tuple[str, ...]] = {
    "avx512": (*_X86_64_V4, "avx512vnni", "avx512vbmi"),
    "avx512bw": _X86_64_V4,
    "avx_vnni": (*_X86_64_V3, "avxvnni"),
    "avx2": _X86_64_V3,
    "neon_dot": ("arch=armv8.2-a+dotprod",),
    "baseline": (),
}

# Variants that differ from another only by a block `#ifdef XNNQ_VARIANT_<name>` in their header.
# A kernel that uses nothing from that block is compiled and installed once for the two.
EXTENDS = {"avx512": "avx512bw", "avx_vnni": "avx2"}

# Kernels that pay on these variants alone, and are built for no other.
ONLY_FOR = {"shortcuts.winograd": ("avx2",), "shortcuts.small_weights": ("avx512bw", "avx2")}
