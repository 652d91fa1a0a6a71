"""Structured output: grammars that limit which tokens the model may write."""
