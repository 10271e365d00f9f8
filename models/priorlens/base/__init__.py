"""Errors, limits, wording, names and safe writing."""
