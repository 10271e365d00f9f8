"""Penalised least squares on plain arrays. Nothing here knows of priors or of PyMC."""
