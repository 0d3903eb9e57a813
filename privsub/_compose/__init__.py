"""Finding the released steps of a Pipeline, and getting labels to the steps that take them."""
