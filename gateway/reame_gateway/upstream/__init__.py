"""The bigger model that answers when the small one falls short: an endpoint, or in the fleet."""
