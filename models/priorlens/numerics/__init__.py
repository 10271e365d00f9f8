"""Array types, compilation, threads, and linear algebra for compiled loops."""
