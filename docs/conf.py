"""Sphinx settings. Build with ``make docs``."""

import os
import sys

import privsub

sys.path.append(os.path.abspath("_ext"))

project = "privsub"
copyright = "2026, the privsub developers"
release = privsub.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
    "links",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["tables.css"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autosummary_generate = ["api.rst"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False

# The examples run from their own folder, where a relative path would lead elsewhere.
for name in ("PRIVSUB_TEST_DATA", "PRIVSUB_CELEBA", "PRIVSUB_SFR"):
    if os.environ.get(name):
        os.environ[name] = os.path.abspath(os.environ[name])

# CelebA and SFR cannot be downloaded, so their examples run only where there is a copy.
absent = [name for name in ("celeba", "sfr") if not os.environ.get(f"PRIVSUB_{name.upper()}")]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": "plot_" + "".join(f"(?!{name})" for name in absent),
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "capture_repr": (),
}


def skip_routing_setters(app, what, name, obj, skip, options):
    """scikit-learn generates these, with links into its own manual."""
    return True if name.startswith("set_") and name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_routing_setters)
