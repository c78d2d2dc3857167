"""The patch format, against differences that `difflib` finds."""

import difflib
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from agents.files.patch import added_text, parse_patch, updated_text
from agents.tools.tool import ToolError

LINE = st.text("ab 一\t+-@*\x0c\u2028", max_size=4)
SCRAPS = [
    "*** Update File: a",
    "*** Add File: b",
    "*** Move to: c",
    "*** End of File",
    "@@",
    "@@ a",
]


@given(
    st.lists(st.tuples(LINE, st.sampled_from(["keep", "keep", "keep", "drop", "add"])), min_size=1),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
)
def test_a_difference_is_applied_and_the_files_form_survives(plan, newline, mark, ended):
    lines = [(f"{text}{number}", fate) for number, (text, fate) in enumerate(plan)]
    old = [*(line for line, fate in lines if fate != "add"), "x", "y"]
    new = [*(line for line, fate in lines if fate != "drop"), "x", "z"]
    hunks = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]
    (change,) = parse_patch("\n".join(["*** Begin Patch", "*** Update File: f", *hunks]))
    before, after = (mark + newline.join(each) + newline * ended for each in (old, new))
    assert updated_text(change, before) == after


@given(st.lists(LINE))
def test_a_new_file_holds_exactly_its_lines(lines):
    (change,) = parse_patch("*** Add File: f\n" + "".join(f"+{line}\n" for line in lines) + "\n")
    assert added_text(change) == "".join(f"{line}\n" for line in lines)


@given(st.lists(LINE | st.sampled_from(SCRAPS)), st.lists(LINE))
def test_any_patch_applies_or_is_refused_with_a_reason(patch, lines):
    with suppress(ToolError):
        for change in parse_patch("\n".join(["*** Update File: f", *patch])):
            result = updated_text(change, "\n".join(lines)).split("\n")
            assert set(result) <= {"", *lines, *(line[1:] for line in patch)}


def test_lines_keep_their_own_ends():
    (change,) = parse_patch("*** Update File: f\n b\n-c\n+new")
    assert updated_text(change, "a\r\nb\nc\nd\n") == "a\r\nb\nnew\r\nd\n"
