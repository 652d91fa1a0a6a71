"""The command line. Each command imports its service only when run, so `--help` is instant."""
