"""The mathematics of each prior, likelihood and kind of dependence, one to a file."""
