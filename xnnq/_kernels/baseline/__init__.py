"""The build puts the baseline kernels here."""
