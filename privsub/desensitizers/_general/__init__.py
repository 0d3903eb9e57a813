"""GeneralDesensitizer: the rows that it trains on, its recipe, and the estimator."""
