"""The user's data, read once: as a table in memory, or block by block."""
