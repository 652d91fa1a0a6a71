"""Tasks: a schema and examples, from which the gateway learns to fill in fields."""
