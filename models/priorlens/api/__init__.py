"""The public `Fit` and `Selection` and the functions that take them: thin fronts that call down."""
