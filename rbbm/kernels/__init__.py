"""Checked arrays in, blocks over threads, sums out."""
