"""Sphinx settings for ``make docs``. The API reference is written into docs/api/, which git ignores."""

import inspect
import re
import shutil
from pathlib import Path

import flipbound

# Types that the public functions return, but that are not in `flipbound.__all__`.
RETURNED = [
    "AuditResults",
    "BoundsResults",
    "BudgetFigures",
    "MetricRequirement",
    "Verification",
    "Model",
    "Tradeoff",
    "Guarantee",
    "BreakingPoints",
    "Stress",
    "Sanitized",
    "Transfer",
    "Ranking",
    "Solved",
]
PROGRAMS = [f"flipbound.published.resilient.{name}" for name in ("svm", "zero_one", "majority")]

project = "flipbound"
release = flipbound.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "py:obj"
highlight_language = "none"
myst_heading_anchors = 3

add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
# Users get these but never construct them, so their pages leave the constructor's parameters out.
autosummary_context = {"results": ["Decision", "Interval", "Results", "MetricResults", *RETURNED]}

html_theme = "furo"
html_title = f"flipbound {release}"
html_show_copyright = False
html_copy_source = False


def dotted_path(class_name):
    """Find the one module that defines the class."""
    package = Path(flipbound.__file__).parent
    definition = re.compile(rf"^class {class_name}\b", re.MULTILINE)
    files = [file for file in package.rglob("*.py") if definition.search(file.read_text("utf-8"))]
    if len(files) != 1:
        raise LookupError(f"{len(files)} modules define the class {class_name}. Correct RETURNED in docs/conf.py.")
    return ".".join([*files[0].relative_to(package.parent).with_suffix("").parts, class_name])


def write_api_page(app):
    """List every public name for autosummary, which then writes a page for each."""
    public = {f"flipbound.{name}": getattr(flipbound, name) for name in sorted(flipbound.__all__)}
    sections = {
        "Functions": [name for name, value in public.items() if inspect.isfunction(value)],
        "Classes": [name for name, value in public.items() if inspect.isclass(value)],
        "Returned types": [dotted_path(name) for name in RETURNED],
        "The resilience paper's programs": PROGRAMS,
    }
    lines = ["API reference", "=============", "", "Made from the docstrings. Start at :doc:`/reference/python`."]
    for title, names in sections.items():
        lines += ["", title, "-" * len(title), "", ".. autosummary::", "   :toctree:", "   :signatures: none", ""]
        lines += [f"   ~{name}" for name in names]
    folder = Path(app.srcdir, "api")
    shutil.rmtree(folder, ignore_errors=True)  # a name that is gone would leave its page behind
    folder.mkdir()
    (folder / "index.rst").write_text("\n".join([*lines, ""]), "utf-8")


def skip_foreign_members(app, what, name, member, skip, options):
    """Leave out what a class inherits from scikit-learn or Python, whose docstrings link to their own manuals."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or not home.startswith("flipbound")


def setup(app):
    app.connect("config-inited", lambda app, config: write_api_page(app))
    app.connect("autodoc-skip-member", skip_foreign_members)
