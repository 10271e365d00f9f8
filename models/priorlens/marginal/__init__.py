"""The marginal likelihood, under Normal noise."""
