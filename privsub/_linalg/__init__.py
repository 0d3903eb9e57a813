"""The mathematics of the closed-form desensitizers: moments, the solver, Fourier features."""
