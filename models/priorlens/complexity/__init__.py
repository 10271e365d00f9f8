"""How complex should a model be? Selection, evidence, description length, risk, bias and variance."""
