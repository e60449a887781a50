"""Learning coefficients: exact where they are proven, and otherwise bounded."""
