"""The worker: one process that serves one model.

Internal: use it through `reame worker` or `reame run`.
"""
