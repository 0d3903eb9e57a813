"""UtilityDesensitizer: RDCA on non-linear features, keeping only what the utility label needs."""
