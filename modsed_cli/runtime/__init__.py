"""Where and how networks run: devices, precision, fast kernels and processes."""
