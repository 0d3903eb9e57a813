"""The desensitizers that transform without torch. Import them from ``privsub``."""
