"""The choice among fitted mixtures: every criterion, the evidence, and the table of sizes."""
