"""Which prior? Comparing fits, projecting one onto few terms, and checking the model itself."""
