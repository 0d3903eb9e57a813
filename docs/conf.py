"""Sphinx settings. Build with ``make docs``."""

import privsub

project = "privsub"
copyright = "2026, the privsub developers"
release = privsub.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False


def skip_routing_setters(app, what, name, obj, skip, options):
    """scikit-learn generates these, with links into its own manual."""
    return True if name.startswith("set_") and name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_routing_setters)
