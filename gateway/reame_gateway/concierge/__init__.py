"""The concierge: answers a visitor with a line of the owner's facts, or says that there is none."""
