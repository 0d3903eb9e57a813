"""What is released, then the splits, the engine and the checks; the scorer and audit on top."""
