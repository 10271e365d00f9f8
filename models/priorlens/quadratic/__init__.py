"""Least squares on summarised rows, and its objective: the Normal fast path, and every likelihood's local stand-in."""
