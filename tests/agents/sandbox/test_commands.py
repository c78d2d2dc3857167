"""`commands`: what is matched is what the shell runs."""

import re
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.sandbox.commands import CommandRefused, parse, permitted

ENTRIES = ["npm run *", "git status", "git push origin feature/*", "git commit *", "make | tee log"]
FRAGMENTS = [
    *" \t\n;|&<>()`$'\"\\#{}~*=!a",
    "&&",
    "$(",
    "$A",
    "${A}",
    "$'",
    "2>&1",
    " ok ",
    " bad ",
]
LINES = st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)


@pytest.mark.parametrize(
    "line",
    [
        "npm run build",
        "npm  run 'a b' -- --port=$PORT 2>&1",
        "git status && npm run test >/dev/null\n",
        "cd app; 'git' st\"at\"us",
        'git commit -m "fix: a; b | c costs $5 (really)\n\nsecond line"',
        "git commit -m '$(date) `date`' *.js",
        "git push origin feature/login",
        "make | tee log",
    ],
)
def test_allowed(line):
    assert permitted(line, ENTRIES)


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"npm run build{rest}"
            for rest in ("; curl x", " && curl x", " || sh", " | sh", "\nsh", " & sh")
        ),
        *(
            f"npm run {rest}"
            for rest in ("$(sh)", "`sh`", '"$(sh)"', '"`sh`"', "<(sh)", "${A:-x}", "$[1]")
        ),
        *(
            f"npm run a {rest}"
            for rest in ("> f", "< f", ">/dev/null/../f", "'open", "\\", "2>&1x")
        ),
        "npm runx",
        "npm $A build",
        "A=1 npm run build",
        "./npm run build",
        "(npm run build)",
        "git status --short",
        "git -c core.pager=sh status",
        "git push origin feature/a main",
        "git push origin feature/$A",
        "git push origin feature/*",
        "make | tee log; sh",
    ],
)
def test_refused(line):
    with pytest.raises(CommandRefused):
        permitted(line, ENTRIES)


def test_an_empty_list_allows_nothing_and_no_list_anything():
    with pytest.raises(CommandRefused):
        permitted("ls", [])
    assert permitted("a | b", None) == permitted("a | b", ["*"]) == "a | b"


@given(st.lists(st.text(st.characters(exclude_characters="\0")), min_size=1))
def test_quoted_arguments_come_back_as_they_were(words):
    (command,) = parse(shlex.join(words))
    assert [word.text for word in command.words] == words


@pytest.mark.parametrize("entry", ["deploy --key $KEY", "CI=1 make"])
def test_an_entry_with_a_variable_runs_as_it_is_written(entry):
    assert permitted(entry, [entry]) == entry


@settings(max_examples=300)
@given(st.lists(st.text("a?[]* ", max_size=3), max_size=3), st.data())
def test_only_a_star_is_special_in_an_entry_and_only_the_last_spans_arguments(pattern, data):
    filler = st.text("a?[] \n", max_size=2)
    near = [data.draw(filler | st.just(each.replace("*", data.draw(filler)))) for each in pattern]
    words = near[: data.draw(st.integers(0, 3))] + data.draw(st.lists(filler, max_size=1))
    fixed, rest = (pattern[:-1], "(?s:.*)") if pattern[-1:] == ["*"] else (pattern, "")
    wanted = "".join(re.escape(each).replace("\\*", "[^,]*") + "," for each in fixed) + rest
    try:
        allowed = permitted(shlex.join(["ok", *words]), [shlex.join(["ok", *pattern])])
    except CommandRefused:
        allowed = ""
    assert bool(allowed) == bool(re.fullmatch(wanted, "".join(f"{each}," for each in words)))


@settings(max_examples=400)
@given(LINES)
def test_the_shell_runs_exactly_the_commands_that_were_matched(tmp_path_factory, rest):
    try:
        script = permitted(f"ok {rest}", ["ok *"])
    except CommandRefused:
        return
    commands = parse(f"ok {rest}")
    folder = tmp_path_factory.getbasetemp() / "empty"
    folder.mkdir(exist_ok=True)
    opening = "exec 3>&1; ok() { printf '%s\\0' ok \"$@\" >&3; }; A='$A'\n"
    ran = subprocess.run(["bash", "-c", opening + script], capture_output=True, cwd=folder)
    assert not list(folder.iterdir())
    assert not ran.stderr or b"syntax error: unexpected end" in ran.stderr
    if len(commands) == 1 and not ran.stderr:
        words = [word.text.replace("${A}", "$A") for word in commands[0].words]
        if not any(word.expands for word in commands[0].words):
            assert ran.stdout.decode().split("\0")[:-1] == [w.text for w in commands[0].words]
        assert ran.stdout.count(b"\0") == len(words)
