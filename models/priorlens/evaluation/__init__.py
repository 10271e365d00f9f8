"""Judging a fit: held-out scores, comparison, model checks, projection and the evidence."""
