"""The examples in the README, the manual and examples/ run as they are written."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from truth import convex_problem

import flipbound
from docs import refresh
from flipbound.cli.app import run
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Findings
from flipbound.evidence.audit.objective import Formulation
from flipbound.evidence.audit.threats import Flip

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page, "python")], ids=lambda page: page.name)
def test_the_manuals_examples(page):
    """The numbers may differ between machines, so the output is not compared with the page's."""
    stored = page.read_text("utf-8")
    assert "```text\n```" not in stored + refresh.run_page(stored)
    assert all(Path(name).exists() for name in refresh.pictures(stored))


def test_the_readmes_examples(capsys, monkeypatch):
    assert run(["demo"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].endswith(str(Path("flipbound-demo/audit/report.html")))
    monkeypatch.chdir("flipbound-demo")
    refresh.run_page(PAGES[0].read_text("utf-8"))
    assert Path("poisoned.csv").exists()


def test_refreshing_replaces_only_the_output():
    page = "```python\nx = 2\n```\n\nThen:\n\n```python\nprint(x)\n```\n\n```text\n{}\n```\n"
    assert refresh.run_page(page.format("stale")) == page.format(2)


def test_a_command_must_exit_as_the_page_says():
    refresh.run_commands("flipbound --no-such-option  # exits with 2")
    with pytest.raises(RuntimeError, match="Exit status 2"):
        refresh.run_commands("flipbound --no-such-option")


def test_the_python_page_lists_every_public_name():
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    assert [name for name in flipbound.__all__ if f"`{name}`" not in page] == []


@pytest.mark.parametrize(("pattern", "limit"), [("docs/*.md", 14_000), ("docs/**/*.md", 34_000)])
def test_the_manual_stays_short(pattern, limit):
    """A validator should read the guide in under an hour. Words are counted as by ``wc -w``, the README's included."""
    pages = [ROOT / "README.md", *ROOT.glob(pattern)]
    assert sum(len(page.read_text("utf-8").split()) for page in pages) <= limit


def test_the_lenders_job(tmp_path):
    runpy.run_path(str(ROOT / "examples/lender.py"))["main"](tmp_path)
    assert {page.parent.name for page in tmp_path.glob("*/report.html")} == {"audit", "removals", "branches", "signs"}
    assert (tmp_path / "manual-review.csv").read_text().startswith("target,")


def test_the_audit_example_passes_the_checker():
    finding = json.loads(blocks(ROOT / "docs/reference/audit-evidence.md", "json")[0])
    (read,) = Findings.from_json({"complete": True, "findings": [finding], "lemmas": []}).findings
    X, y = np.array([[1.0], [2], [-1], [-2]]), np.array([1, 1, 0, 0])
    problem = convex_problem(
        Formulation("ridge", 10, None, 0), None, Flip(np.ones(4, bool)), X, y, np.ones(4), X[:1], y[2:]
    )
    check_finding(problem, read, {})
    assert read.certificates[0].bound == len(read.attack.rows)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}, (file, anchor)
