"""The prefix cache: KV that is kept, in RAM and on disk, so that no prompt is read twice."""
