"""Runs the command line as `python -m reame`."""

from reame.cli.main import main

main()
