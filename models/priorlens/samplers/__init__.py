"""The samplers of a posterior, behind one protocol, and their diagnostics."""
