"""What a worker shares with the fleet: its blocks, its answers, and the order to erase them."""
