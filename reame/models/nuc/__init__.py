"""The `.nuc` file: a model in the layout that nucleo's kernels read. See docs/formats.md.

The format is here, and not beside the engine in `reame_workers.backends.nucleo`, because `reame
convert` and the model library write and recognise these files, and shared code may not import a
service. The engine imports the format, never the reverse. The tile layout is the one thing that
both must agree on: `core/tiles.h` defines it, `tiling.py` writes it, and tests/nucleo checks every
weight type through both.
"""
