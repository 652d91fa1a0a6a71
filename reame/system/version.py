"""The version of Reame that this process runs."""

from importlib.metadata import version

# Read at start-up, since an upgrade replaces the package's files under a running process.
VERSION = version("reame")
