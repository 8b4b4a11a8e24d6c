"""The entry point of `python -m aspectgraph`, which `accelerate launch` requires."""

from aspectgraph.cli import main

main()
