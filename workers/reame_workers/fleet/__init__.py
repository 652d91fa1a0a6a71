"""A worker's part in the fleet: heartbeats, shared blocks and answers, and erasure."""
