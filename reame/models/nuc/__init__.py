"""The `.nuc` file: a model in the layout that nucleo's kernels read. docs/formats.md describes it."""
