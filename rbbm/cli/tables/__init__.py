"""Reading a user's table, as it was saved."""
