"""Yamazaki, Aoyagi and Watanabe, "Stochastic Complexity and Newton Diagram"."""
