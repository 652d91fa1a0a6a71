"""The `.nuc` file: a model in the layout that nucleo's kernels read. See docs/formats.md."""
