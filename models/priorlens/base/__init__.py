"""Plumbing that every layer uses: errors, array types, compilation, threads and files."""
