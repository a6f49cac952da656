"""The build puts the avx512bw kernels here."""
