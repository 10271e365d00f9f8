"""From a file or a frame to encoded rows: reading, cleaning, imputation and folds."""
