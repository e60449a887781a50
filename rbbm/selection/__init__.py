"""Criteria for the number of components: the evidence, WBIC and the singular BIC."""
