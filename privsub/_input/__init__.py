"""The one reader of X, the one reader of labels, and the checks of parameters."""
