"""The experiments of the two papers, for ``rbbm reproduce``."""
