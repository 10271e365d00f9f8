"""All the analyses of a run, and the findings that they lead to."""
