"""Drawing finished results. Nothing statistical is computed here."""
