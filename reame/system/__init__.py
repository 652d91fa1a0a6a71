"""What every role needs of the operating system: files, sockets, signals and logs."""
