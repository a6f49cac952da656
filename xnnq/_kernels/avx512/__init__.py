"""The build puts the avx512 kernels here."""
