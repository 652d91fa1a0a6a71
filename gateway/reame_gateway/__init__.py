"""The gateway: the OpenAI API in front of the workers. It holds no model and no state of its own.

Internal: use it through `reame gateway` or `reame run`.
"""
