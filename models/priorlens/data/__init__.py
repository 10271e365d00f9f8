"""Training data: rows as numbers, their copies, their gaps and their folds."""
