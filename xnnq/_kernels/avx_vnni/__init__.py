"""The build puts the avx_vnni kernels here."""
