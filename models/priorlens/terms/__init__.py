"""The one place that decides what a column is, for frames, files and folders; and its encoding and filling."""
