"""nucleo, Reame's own engine. Python plans a step and owns the KV pages; `core/` computes it."""
