"""A Sphinx extension that links each public name in a guide to its API page, and back.

The guides stay plain Markdown, which reads well outside the manual too.
"""

import re
from functools import cache
from pathlib import Path

from docutils import nodes
from sphinx import addnodes

DOCS = Path(__file__).parents[1]
NOT_GUIDES = {"index", "contributing"}
# A name, and then perhaps a call or a method.
CODE = re.compile(r"(\w+)(?:[(.].*)?")


@cache
def public_names():
    """The module of each name that api.rst lists."""
    found = {}
    for line in (DOCS / "api.rst").read_text().splitlines():
        if line.startswith(".. currentmodule::"):
            module = line.split()[-1]
        elif re.fullmatch(r"   \w+", line):
            found[line.strip()] = module
    return found


def link_to_api(app, doctree):
    if app.env.docname.startswith(("api", "gallery")):
        return
    for code in list(doctree.findall(nodes.literal)):
        match = CODE.fullmatch(code.astext())
        is_linked = isinstance(code.parent, nodes.reference | nodes.title | addnodes.pending_xref)
        if match and match[1] in public_names() and not is_linked:
            target = f"{public_names()[match[1]]}.{match[1]}"
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            code.replace_self(link)
            link.append(code)


def weight(name, text):
    """How much a guide says of a name. A section of its own outweighs any number of mentions."""
    return len(re.findall(rf"\b{name}[`(.]", text)) + 100 * (f"## {name}\n" in text)


def link_to_guides(app, what, name, obj, options, lines):
    """Under an object's summary, list the guides that name it, from the one that says most."""
    module, _, own = name.rpartition(".")
    if public_names().get(own) != module:
        return
    counts = {
        page.stem: weight(own, page.read_text("utf-8"))
        for page in sorted(DOCS.glob("*.md"))
        if page.stem not in NOT_GUIDES
    }
    guides = sorted(filter(counts.get, counts), key=counts.get, reverse=True)
    if guides:
        links = ", ".join(f":doc:`/{guide}`" for guide in guides)
        end = next(at for at, line in enumerate([*lines, ""]) if at > 1 and not line.strip())
        lines[end:end] = ["", f"Read more in {links}."]


def setup(app):
    app.connect("doctree-read", link_to_api)
    app.connect("autodoc-process-docstring", link_to_guides, priority=900)
    return {"parallel_read_safe": True}
