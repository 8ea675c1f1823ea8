"""Private plumbing: files, threads, compiling, stored results and checks of input."""
