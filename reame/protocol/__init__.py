"""What a gateway and a worker say to each other: jobs, events, heartbeats and figures."""
