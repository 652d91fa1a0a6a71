"""ARCA: the Redis-protocol daemon that holds a fleet's shared memory.

Internal: use it through `reame arca` and a Redis client.
"""
