"""The PyMC model, its mode, and the samplers of its posterior."""
