"""Private plumbing: files, threads, compiling, stored results and checks of input."""

COMMAND_LINE = False  # whether this process is the `hepqml` command, and so runs no user's code
