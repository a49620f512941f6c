"""The manual as a site: `make docs` builds it into build/manual."""

import feedline

project, release = "Feedline", feedline.__version__
html_title, html_theme, html_show_copyright = f"Feedline {release}", "furo", False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
html_static_path, html_css_files = ["wide.css"], ["wide.css"]
# Parameters that share a description are listed together, as in the docstring.
napoleon_use_param = False
# Quotes in docstrings are Python's.
smartquotes = False
# The docstrings give each parameter's type in words, and put code between single backticks.
autodoc_typehints, autodoc_member_order, default_role = "none", "bysource", "literal"
toc_object_entries_show_parents = "hide"

# The methods of other classes, such as columns and transforms, are for the engine.
_FOR_USERS = (
    "Clients",
    "Cohort",
    "Corpus",
    "DataLoader",
    "Dataset",
    "EngineFacade",
    "Loader",
    "Rounds",
    "Vocabulary",
)


def _is_left_out(app, what, name, member, skip, options):
    if what != "class" or skip:
        return None
    owner = getattr(getattr(member, "fget", member), "__qualname__", "").partition(".")[0]
    return owner not in _FOR_USERS


def setup(app):
    app.connect("autodoc-skip-member", _is_left_out)
