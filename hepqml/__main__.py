"""`python -m hepqml` is the `hepqml` command."""

from hepqml.cli import command_line

raise SystemExit(command_line())
