"""`python -m htkav` is the `htkav` command."""

from htkav.cli import main

main()
