"""Presenting results: pages, figures and summary.json. Nothing statistical is computed here."""
