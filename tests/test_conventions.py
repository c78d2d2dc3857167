"""Rules for the tests themselves."""

import re

import pytest

from tests.support.wire import ROOT

FILES = [*ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/*.py")]
FORBIDDEN = {
    "imports a test module": r"^\s*(from|import) tests\.[\w. ]*\b(test_\w+|conftest)\b",
    "patches a private name": r"""\.setattr\(\s*(f?"[\w.]*\._|[\w.]+,\s*"_)(?!_)""",
}


@pytest.mark.parametrize("fault", FORBIDDEN)
def test_no_file(fault):
    pattern = re.compile(FORBIDDEN[fault], re.MULTILINE)
    assert [path for path in FILES if pattern.search(path.read_text("utf-8"))] == []
