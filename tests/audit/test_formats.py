"""Audits in formats 2 and 3, which every later version must open."""

import gzip
import json
from pathlib import Path

import pytest

import flipbound
from flipbound.evidence.audit.findings import CERTIFICATES

FOLDERS = sorted(Path(__file__).parents[1].glob("fixtures/format-[23]/audits/*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parents[1].name} {folder.name}")
def test_it_verifies_and_gives_the_same_results(folder, tmp_path):
    flipbound.load(folder).save(tmp_path / "copy")
    assert (tmp_path / "copy/results.csv").read_bytes() == (folder / "results.csv").read_bytes()


def test_every_kind_of_certificate_has_a_fixture():
    batches = [path for folder in FOLDERS for path in folder.glob("evidence/batch-*")]
    findings = [finding for path in batches for finding in json.loads(gzip.decompress(path.read_bytes()))["findings"]]
    kinds = {certificate["kind"] for finding in findings for certificate in finding["certificates"]}
    assert kinds == {certificate.kind for certificate in CERTIFICATES}
