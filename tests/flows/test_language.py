"""What a workflow file may say: its errors, references and verdicts."""

import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewgate.errors import InputError, TaskFailed
from gateway.team.folder import Folder
from gateway.team.loading import load_team
from orchestration.graphs import library, references
from orchestration.verdicts import FROM_PEOPLE, read_verdict
from tests.flows.support import TEAM, write_flow
from tests.support.wire import ROOT

CHOICES = ("APPROVED", "REVISE", "REJECTED")
TRICKY = st.lists(st.sampled_from([*"${}'\"`\\ ;*\n(é)", "${input}", "$${a}", "$(id)"])).map(
    "".join
)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{id: b, agent: writr}", "Did you mean `writer`"),
        ("{id: b, agent: writer, tsak: x}", "Did you mean `task`"),
        ("{id: b, agent: writer, task: '${a.outlin}'}", "Did you mean `outline`"),
        ("{id: b, agent: writer, task: '${c}'}", "does not run before"),
        ("{id: b, agent: writer, task: '${HOME}'}", "do not read the environment"),
        ("{id: b, agent: writer, task: '${item}'}", "for_each"),
        ("{id: b, agent: writer, task: '${1+1}'}", "no step has this id"),
        ("{id: b, agent: writer, next: a}", "cycle"),
        ("{id: b, agent: writer, blocked_by: b}", "cycle"),
        ("{id: b, agent: writer, next: {OK: nowhere}}", "no step has the id `nowhere`"),
        ("{id: a, agent: writer}", "two steps"),
        ("{id: b, check: \"sh -c 'ls ${a}'\"}", "would be run as code"),
        ("{id: b, check: 'python3 -c \"print(${input})\"'}", "would be run as code"),
        ("{id: b}", "add `agent`"),
        ("{id: b, approve: Go, approvers: Zed}", "nobody in `people`"),
        ("{id: b, message: hi, channel: feishu, target: oc_x}", "no `feishu` bot"),
        ("{id: b, agent: writer, schema: {type: wrong}}", "not a JSON schema"),
    ],
)
def test_a_fault_is_reported_with_its_file_and_line(site, step, message):
    steps = ["{id: a, agent: lead, output: outline}", step, "{id: c, agent: lead}"]
    site.write("workflows/bad.yaml", "steps:\n" + "".join(f"  - {each}\n" for each in steps))
    with pytest.raises(InputError, match=rf"bad\.yaml:3: .*{re.escape(message)}"):
        load_team(Folder(site.configure(TEAM).path))


def test_the_manuals_workflows_load(site):
    manual = (ROOT / "docs" / "workflows.md").read_text()
    examples = re.findall(r"```yaml\n# (workflows/\S+)\n(.*?)```", manual, re.DOTALL)
    for name, text in examples:
        site.write(name, text)
    assert load_team(Folder(site.configure(TEAM).path))
    assert len(examples) == 2


@given(TRICKY, TRICKY)
def test_a_value_is_filled_in_once_and_escaped_text_stays_itself(text, value):
    assert references.fill("<${input}>", lambda _: value) == f"<{value}>"
    assert references.fill(references.escape(text), lambda _: "filled") == text


@settings(max_examples=30)
@given(TRICKY)
def test_a_value_in_a_check_is_never_shell_syntax(value):
    template = """printf '%s|' ${input} "<${input}>" 'it"s ${input}'"""
    command = references.fill_command(template, lambda _: value)
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True).stdout
    assert printed == f'{value}|<{value}>|it"s {value}|'


@pytest.mark.parametrize(
    "text",
    [
        '["a", "b"]',
        'Here:\n```json\n{"questions": ["a", "b"]}\n```',
        "Questions:\n1. a\n2) b\nThat is all.",
        "- a\n\n- b",
        "a\nb\n",
        "```\na\nb\n```",
        'Here they are: ["a", "b"]. Enjoy!',
        'Sure.\n{"questions": [\n  "a",\n  "b"\n]}\nAnything else?',
    ],
)
def test_a_list_is_read_however_a_model_writes_it(text):
    assert references.as_items(text) == ["a", "b"]


@given(
    st.sampled_from(CHOICES),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from(
        ["{}", "**{}**", "## {}", "`{}`", "> _{}_.", "Verdict: {}", "结论：【{}】", "✅ {}"]
    ),
    st.sampled_from(["", " - see below", ": fine", "，理由如下"]),
    st.text(),
)
def test_a_verdict_survives_markdown_and_case_but_not_a_negation(verdict, case, dress, rest, body):
    def reply(words):
        return f"\n{dress.format(case(words))}{rest}\n{body} APPROVED REVISE"

    assert read_verdict(reply(verdict), CHOICES) == verdict
    for negation in ("not ", "un", "dis", "cannot be ", "不", "never "):
        assert read_verdict(reply(negation + verdict), CHOICES) is None


@pytest.mark.parametrize(
    "line",
    [
        "Approved?",
        "APPROVED or REVISE",
        "Approved: no",
        "APPROVED if the tests pass",
        "~~APPROVED~~ REVISE",
        "❌ APPROVED",
        "通过率太低",
        "I looked at it.\nAPPROVED",
        "no problem",
        "",
    ],
)
def test_a_doubtful_line_is_no_verdict(line):
    assert read_verdict(line, CHOICES, FROM_PEOPLE) is None


@pytest.mark.parametrize("text", ['[\n"a",\n"b', "['a', 'b']", '```json\n{"q": ["a",]}\n```'])
def test_broken_json_is_not_taken_for_a_list_of_lines(text):
    with pytest.raises(TaskFailed, match="broken JSON"):
        references.as_items(text)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("OK, let me look first", None),
        ("ok\nbut not today", None),
        ("好的，我看看", None),
        ("Approved texts cite sources, and this does not.", None),
        ("APPROVED: not yet", None),
        ("Yes, go ahead!", "APPROVED"),
        ("好的，发吧", "APPROVED"),
        ("approve it", "APPROVED"),
        ("Approved with thanks", "APPROVED"),
    ],
)
def test_words_that_only_begin_like_an_approval_are_none(text, verdict):
    assert read_verdict(text, CHOICES, FROM_PEOPLE) == verdict


def test_a_condition_makes_any_assent_unclear():
    assert read_verdict("PASS once the tests are fixed", ["PASS", "FAIL"]) is None


def test_a_step_blocked_by_both_sides_of_a_branch_is_warned_of(site):
    steps = [
        {"id": "sort", "agent": "lead", "next": {"TEXT": "write", "ART": "draw"}},
        {"id": "write", "agent": "writer", "blocked_by": "sort"},
        {"id": "draw", "agent": "artist", "blocked_by": "sort"},
        {"id": "ship", "agent": "lead", "blocked_by": ["write", "draw"]},
    ]
    write_flow(site, steps)
    (warning,) = library.warnings(load_team(Folder(site.configure(TEAM).path)).crew)
    assert "`ship` never starts" in warning
