"""Sphinx's settings. contributing.md has the command that builds the site."""

import fastms

project = "fastms"
release = fastms.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]

html_theme = "furo"
html_title = f"fastms {release}"
html_show_copyright = False

myst_heading_anchors = 3  # links to headings then work as they do on GitHub
default_role = "literal"  # `name` in a docstring is code, as it is in Markdown

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
numpydoc_show_class_members = False
