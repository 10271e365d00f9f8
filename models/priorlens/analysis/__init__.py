"""The analyses: fitting, verifying, predicting and storing."""
