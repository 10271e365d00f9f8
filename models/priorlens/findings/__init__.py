"""The choice of `best`, the effects that may be named, and all the analyses of a run."""
