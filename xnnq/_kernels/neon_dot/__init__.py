"""The build puts the neon_dot kernels here."""
