"""A soak: mixed traffic on a fleet, while its processes are killed and its disk goes bad."""
