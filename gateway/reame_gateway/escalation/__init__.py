"""Escalation: when the small model's answer will not do, a bigger model answers instead."""
