"""Presenting results: the HTML report, its findings, and summary.json. Nothing statistical is computed here."""
