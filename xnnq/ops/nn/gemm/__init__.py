"""What products and convolutions share: packing weights, and choosing the kernel for a layer."""
