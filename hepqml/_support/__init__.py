"""Private plumbing: files, threads, compiling, stored results and checks of input."""

# For the processes that we start. Collecting after every few objects slows the imports by a third.
GC_THRESHOLD = 100_000
