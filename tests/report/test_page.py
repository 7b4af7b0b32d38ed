"""The page, also as Chromium sees it."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import flipbound
from flipbound import InputError
from flipbound.cli.app import run
from flipbound.report.content import ItemColumn, Nouns, ReportWords, Section, UserText

HOSTILE = ["<script>document.title='x'</script>", r"$\frac$ & $x$", '"><img src=//a.invalid>', "a\x00\x1bb{{7*7}}"]
SECRET = 4321.5


def question():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(64, 4)), [*HOSTILE, *(f"<i>{i}" for i in range(60))], ["<b>", "c", "d", "e"])
    y = np.where(X.c + rng.normal(size=64) > 0, "<u>yes", "no")
    return X[4:].assign(e=SECRET), y[4:], X[:4].assign(e=SECRET)


@pytest.fixture(scope="module", params=["bounds", "audit"])
def results(request):
    if request.param == "bounds":
        return flipbound.bounds(*question(), "no", effort="quick")
    return flipbound.audit(RidgeClassifier(), *question())


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def assert_safe_and_whole(source, results):
    page = Page(source)
    assert not {"script", "u", "i"} & set(page.tags)
    assert page.tags.count("svg") == 2
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert page.text.count(HOSTILE[1]) >= 2  # in the table and, as plain text, in the plot
    for words in (HOSTILE[0], "{{7*7}}", str(results).split("\n")[0], "Assumptions", "Verified: every", "SHA-256"):
        assert words in page.text
    weakest = min((item for item in results if item.upper), key=lambda item: item.upper)
    assert f"Flipping {weakest.upper} label" in page.text
    assert weakest.flip_ids[0] in page.text


def test_the_page_holds_text_as_text_and_no_values(results, tmp_path):
    source = results.report(tmp_path / "page.html").read_text()
    assert_safe_and_whole(source, results)
    assert "432" not in Page(source).text.split("Input and settings")[0]
    asked = results.report(tmp_path / "page.html", values=True, images=(2, 2)).read_text()
    assert '<th>e</th><td class="same">4321.5<' in asked
    assert "data:image/png" in asked


def test_another_question_brings_its_own_words(results, tmp_path, monkeypatch):
    words = ReportWords(
        title="Removals",
        headline="A headline.",
        question="A question?",
        caveat="A caveat.",
        details=[],
        assumptions=[],
        nouns=Nouns("removal", "row removal", "removing", "row", "remove", heading="rows removed", item="feature"),
        columns=[ItemColumn("Width", lambda item: f"width {item.upper - item.lower}")],
        item_note=lambda item: ["About ", UserText(HOSTILE[0])],
        sections=[Section("By group", ["<u>A paragraph."], [["Group"], ["<i>north"]])],
    )
    monkeypatch.setattr(results, "_report_words", lambda values: words)
    monkeypatch.setattr(type(results), "_nouns", words.nouns)
    page = Page(results.report(tmp_path).read_text())
    own_part = page.text.split("Verified:")[0]
    for text in ("k removals", "Rows removed", "Width", "width 0", f"About {HOSTILE[0]}", "By group", "<i>north"):
        assert text in own_part
    assert not re.search(r"\b(flips?|targets?)\b", own_part, re.IGNORECASE)
    assert not {"script", "u", "i"} & set(page.tags)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser(results, tmp_path):
    address = results.report(tmp_path).as_uri()
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    command = ["chromium", *flags.split(), "--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    files = [f"--screenshot={tmp_path / 'page.png'}", f"--print-to-pdf={tmp_path / 'page.pdf'}"]
    done = subprocess.run([*command, *files, "--dump-dom", address], capture_output=True, text=True, timeout=120)
    assert_safe_and_whole(done.stdout, results)
    assert (tmp_path / "page.png").stat().st_size > 10_000
    assert 2 <= (tmp_path / "page.pdf").read_bytes().count(b"/Type /Page\n") <= 6


def test_the_command_verifies_first_and_writes_over_nothing_else(results, tmp_path, monkeypatch):
    folder = tmp_path / "run"
    results.save(folder)
    monkeypatch.setenv("FLIPBOUND_CACHE", str(tmp_path / "another user"))
    for words in ("read the run folder again", "was not checked again"):
        assert run(["report", str(folder)]) == 0
        assert words in (folder / "report.html").read_text()
    assert run(["report", str(folder), "--out", str(folder / "results.csv")]) == 2
    assert run(["report", str(folder), "--images", "3x3"]) == 2
    (folder / "results.csv").write_text(
        (folder / "results.csv").read_text().replace("exact\n", "?\n").replace("True", "False")
    )
    assert run(["report", str(folder), "--out", str(tmp_path / "new.html")]) == 1
    assert not (tmp_path / "new.html").exists()


def test_many_targets_make_a_small_page(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9205, 3))
    results = flipbound.bounds(X[:300], X[:300, 0] > 0, X[300:], True, time_limit=1)
    assert results.report(tmp_path).stat().st_size < 1.5e6


def test_in_a_notebook(results, tmp_path):
    page = Page(results._repr_html_())
    assert (page.tags.count("tr"), "script" in page.tags) == (5, False)
    assert results.plot(tmp_path / "plot.svg")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="ending"):
        results.plot(tmp_path / "plot.doc")


def test_the_headline_does_not_reassure_without_cause(tmp_path):
    cut = flipbound.audit(RidgeClassifier(), *question(), time_limit=0, out=tmp_path / "run")
    assert "Unfinished: work on 4 of 4 decisions" in cut.report(tmp_path / "run").read_text()
    flipbound.audit(RidgeClassifier(), *question(), out=tmp_path / "run")
    assert not (tmp_path / "run/report.html").exists()
    free = flipbound.bounds(np.eye(3)[:2], [0, 1], np.eye(3)[2:], 1)
    assert "No flip is needed" in free.report(tmp_path).read_text()


def test_values_are_in_the_users_units(tmp_path):
    X, y, targets = question()
    results = flipbound.audit(make_pipeline(StandardScaler(), RidgeClassifier()), X.round(2), y, targets.round(2))
    results.save(tmp_path)
    assert f">{targets.c.round(2).iloc[0]:g}<" in flipbound.load(tmp_path).report(tmp_path, values=True).read_text()
