"""Newton diagrams, fans, toric charts and Algorithm 1, in exact arithmetic."""
