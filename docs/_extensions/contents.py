"""Makes the sidebar from the lists of the front page, so that a clone shows the same contents."""

import re

from sphinx.application import Sphinx

# A page is listed by a link that opens an item, or by a link to a tutorial in a table.
_LISTED = re.compile(r"(?:^- |\| )\[[^\]]+\]\(([\w/-]+)\.md\)", re.MULTILINE)


def _add_trees(app: Sphinx, name: str, source: list[str]) -> None:
    if name != "index":
        return
    opening, *sections = source[0].split("\n## ")
    for section in sections:
        title = section.partition("\n")[0]
        if pages := "\n".join(_LISTED.findall(section)):
            opening += f"\n```{{toctree}}\n:caption: {title}\n:hidden:\n\n{pages}\n```\n"
    source[0] = "\n## ".join([opening, *sections])


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_trees)
