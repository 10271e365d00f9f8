"""The likelihood of `best`, the columns that may be named, and all the analyses of a run."""
