"""The settings of the manual. It builds and shows with no network, so formulas are plain text."""

import sys
from pathlib import Path

import rbbm

sys.path.insert(0, str(Path(__file__).with_name("_extensions")))

project, release, copyright = "rbbm", rbbm.__version__, "2026 The rbbm developers"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_copybutton",
    "contents",
    "public_names",
    "tutorial_figures",
    "typography",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
highlight_language = "none"
default_role = "literal"
smartquotes = False  # they would turn the dashes of an option into one
toc_object_entries_show_parents = "hide"

myst_heading_anchors = 4

autosummary_ignore_module_all, autosummary_imported_members = False, True
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

copybutton_prompt_text, copybutton_prompt_is_regexp = r">>> |\.\.\. ?|\$ ", True
copybutton_line_continuation_character = "\\"

html_theme, html_title = "furo", "rbbm"
html_static_path, html_css_files = ["_static"], ["manual.css"]
html_copy_source = False
