"""Meeting other tools: fitted scikit-learn models, an estimator class, and their conventions for penalties."""
