"""Least-squares problems and their factors, linear algebra for compiled loops, compilation and threads."""
