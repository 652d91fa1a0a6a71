"""Speculative decoding: proposes the next tokens, and decides which are worth verifying."""
