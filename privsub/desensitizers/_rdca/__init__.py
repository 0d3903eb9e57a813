"""RDCA, the linear method of the first paper. Start with ``solver``, and then ``estimator``."""
