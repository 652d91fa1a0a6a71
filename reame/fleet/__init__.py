"""What the roles share through ARCA: its keys, the connection, and who is alive."""
