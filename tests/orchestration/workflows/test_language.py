"""What a workflow file may say: its errors, references and verdicts."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewgate.errors import TaskFailed
from gateway.app import load_team
from gateway.team.folder import Folder
from orchestration.verdicts import FROM_PEOPLE, read_verdict
from orchestration.workflows import library, references, status_file
from tests.support.wire import ROOT
from tests.support.workflows import TEAM, write_flow

CHOICES = ("APPROVED", "REVISE", "REJECTED")
TRICKY = st.lists(st.sampled_from([*"${}'\"`\\ ;*\n(é)", "${input}", "$${a}", "$(id)"])).map(
    "".join
)

PATHS = st.lists(st.sampled_from(["plan", "a-b", "草稿", "0", "12"]), min_size=1, max_size=4)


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
        ("{id: b, agent: writer, for_each: 3}", "write a list"),
        ("{id: b, agent: writer, for_each: [北京，上海]}", "plain commas"),
        ("{id: b, agent: writer, next: Complete}", "Did you mean `complete`"),
        ("{id: b}", "add `agent`"),
        ("{id: b, run: \"sh -c 'ls ${a}'\"}", "would be run as code"),
        ("{id: b, run: ls, next: {REVISE: a}}", "gives no verdict"),
        ("{id: b, run: ls, message: hi}", "not both"),
        ("{id: b, agent: writer, approve: no}", "write the question"),
        ("{id: b, agent: writer, approve: true}", "write the question"),
        ("{id: b, agent: writer, next: {FAIL: a}}", "no choice"),
        ("{id: b, approve: Go, next: {yes: c, APPROVED: a}}", "mean the same"),
        ("{id: b, approve: Go, approvers: ou_a ou_b}", "nobody in `people`"),
        ("{id: b, message: hi, mention: Zed}", "nobody in `people`"),
        ("{id: b, approve: Go, approvers: Zed}", "nobody in `people`"),
        ("{id: b, message: hi, channel: feishu, target: oc_x}", "no `feishu` bot"),
        ("{id: b, agent: writer, schema: {type: wrong}}", "not a JSON schema"),
    ],
)
def test_a_fault_is_reported_with_its_file_and_line(site, step, message):
    steps = ["{id: a, agent: lead, output: outline}", step, "{id: c, agent: lead}"]
    site.write("workflows/bad.yaml", "steps:\n" + "".join(f"  - {each}\n" for each in steps))
    faults = library.read_library(load_team(Folder(site.configure(TEAM).path)).crew).faults
    assert re.search(rf"bad\.yaml:3: .*{re.escape(message)}", faults["bad"])


def test_the_manuals_workflows_load(site):
    manual = (ROOT / "docs" / "workflows.md").read_text()
    examples = re.findall(r"```yaml\n# (workflows/\S+)\n(.*?)```", manual, re.DOTALL)
    for name, text in examples:
        site.write(name, text)
    crew = load_team(Folder(site.configure(TEAM).path)).crew
    assert len(library.workflows(crew)) == len(examples) == 3


@given(TRICKY, TRICKY)
def test_a_value_is_filled_in_once_and_escaped_text_stays_itself(text, value):
    assert references.fill("<${input}>", lambda _: value) == f"<{value}>"
    assert references.fill(references.escape(text), lambda _: "filled") == text


@given(st.lists(st.tuples(st.text("ab $}\n中"), PATHS, st.booleans())), st.sampled_from(["", " "]))
def test_what_is_checked_at_load_is_what_is_looked_up(pieces, pad):
    def written(path, brackets):
        keys = (f"[{key}]" if brackets and key.isdecimal() else f".{key}" for key in path[1:])
        return f"${{{pad}{path[0]}{''.join(keys)}{pad}}}"

    template = "".join(f"{text}-{written(path, brackets)}" for text, path, brackets in pieces)
    paths = [path for _, path, _ in pieces]
    assert list(references.paths_in({"a": [template]})) == paths
    for fill in (references.fill, references.fill_value, references.fill_command):
        looked_up = []
        fill(template, looked_up.append)
        assert looked_up == paths


@given(PATHS, st.text(), st.sampled_from(["{}", "```json\n{}\n```", "Here:\n```\n{}\n```\nBye"]))
def test_a_path_finds_its_field_in_a_reply(path, leaf, dress):
    value = leaf
    for key in reversed(path):
        value = [None] * int(key) + [value] if key.isdecimal() else {key: value}
    reply = dress.format(json.dumps(value))
    assert references.descend(reply, path) == leaf
    with pytest.raises(KeyError):
        references.descend(reply, [*path[:-1], "missing"])


@given(
    st.lists(st.text('ab 中[]{}",:`', min_size=1).map("x{}.".format), min_size=1),
    st.sampled_from(["- ", "* ", "1. ", "12) ", "3、", "  • ", None]),
    st.sampled_from(["{}", "Sure:\n{}", "好的：\n\n{}\n\nThat is all.", "```\n{}\n```"]),
)
def test_any_list_survives_the_way_it_is_written(items, bullet, dress):
    text = "\n".join(bullet + item for item in items) if bullet else json.dumps(items)
    assert references.as_items(dress.format(text)) == items


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("“”，#: \xa0\n'\\")))
def test_any_text_that_a_board_writes_reads_back(text):
    written = status_file._scalar(text)
    file = status_file.parse(Path("x"), f"stages:\n  a: {{task: {written}}}\n")
    assert file.stages["a"].task == text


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
        "Here are the questions:\na\nb",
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


@given(st.lists(st.sampled_from([*CHOICES, "ok", "not", "or", "if", *"?*:#❌，\n "])).map(" ".join))
def test_an_approval_is_the_first_word_and_has_no_rival_on_its_line(text):
    if read_verdict(text, CHOICES, FROM_PEOPLE) == "APPROVED":
        line = next(each for each in text.splitlines() if re.search(r"[\w❌]", each))
        assert re.search(r"[\w❌]+", line)[0] in ("APPROVED", "ok")
        assert not re.search("REVISE|REJECTED", line)


@pytest.mark.parametrize("line", ["Bug reports are welcome; this is a feature", "BUG, no: FEATURE"])
def test_a_sentence_that_begins_like_a_branch_chooses_none(line):
    assert read_verdict(line, ["BUG", "FEATURE"]) is None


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


def test_a_reference_in_another_tools_form_is_warned_of(site):
    task = "${{ input }} ＄｛input｝ {{input}} ${input} $${input} ${{ github.ref }}"
    write_flow(site, [{"id": "a", "agent": "lead", "task": task}])
    warnings = list(library.warnings(load_team(Folder(site.configure(TEAM).path)).crew))
    assert [each.endswith("Write ${input}.") for each in warnings] == [True] * 3


def test_a_version_number_keeps_its_last_zero(site):
    site.write("workflows/flow.yaml", "steps: {id: a, agent: lead, for_each: [3.9, 3.10]}")
    graph = library.find_workflow(load_team(Folder(site.configure(TEAM).path)).crew, "flow")
    assert graph.steps["a"].for_each == [3.9, "3.10"]
