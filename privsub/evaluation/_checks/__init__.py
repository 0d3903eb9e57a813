"""The checks of an audit: each is one way in which features can give a label away."""
