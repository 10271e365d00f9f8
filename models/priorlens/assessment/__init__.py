"""Judging a fit: what its point leaves out, held-out scores, comparison, projection and model checks."""
