"""The build puts the avx2 kernels here."""
