"""Which workers there are, which one gets a job, and the call to it."""
