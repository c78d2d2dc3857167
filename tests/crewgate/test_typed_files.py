"""YAML and .env as people type and paste them: read as meant, or refused with the line."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.models.script import Script
from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.schema import Duration, Many, Regex, Section
from crewgate.variables import read_variables
from gateway.importers.variables import env_line
from gateway.importers.yaml_text import yaml_text
from gateway.team.editing import edit_config
from gateway.team.folder import Folder


class Sample(Section):
    text: str = ""
    prompt: str = ""
    ids: Many[str] = ()
    commands: Many[str] = ()
    count: int = 0
    amount: float = 0
    flag: bool = False
    wait: Duration = 0
    regex: Regex = ""
    table: dict[str, object] = {}


def load(text):
    return YamlFile(Path("f"), text).load(Sample, {"IDS": "501,502", "WAIT": "90"})


@pytest.mark.parametrize("when", ["|\n    log in", ">\n    log in", "登录｜log in", "log\xa0in"])
def test_a_rehearsals_pattern_is_read_as_it_was_meant(when):
    script = YamlFile(Path("f"), f"replies:\n- say: Yes\n  when: {when}\n").load(Script)
    assert script.line_for("lead", "message", "Can I log in?", "en").say == "Yes"
    assert script.line_for("lead", "message", "Hello", "en").say != "Yes"


AS_TYPED = "007 +8613800138000 0x1F 0o17 1_000 3.10 1e5 12e34567 08:30 2026-01-02 no on = .inf"


@pytest.mark.parametrize("typed", [*AS_TYPED.split(), "1234567890" * 3])
def test_text_is_what_was_typed(typed):
    read = load(f"text: {typed}\nids: [{typed}]\ntable:\n  {typed}: 1")
    assert (read.text, read.ids, list(read.table)) == (typed, (typed,), [typed])


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("count: 010\namount: 0.10\nflag: Yes", {"count": 10, "amount": 0.1, "flag": True}),
        ("wait: ${WAIT}", {"wait": 90}),
        ("text: “Lead”\nids: [“*”, ‘90’]", {"text": "Lead", "ids": ("*", "90")}),
        ("text: “a” or “b”", {"text": "“a” or “b”"}),
        ("prompt: “你好，世界”", {"prompt": "“你好，世界”"}),
        ('prompt: “重要"的 C# 事', {"prompt": '“重要"的 C# 事'}),
        ("prompt: |\n  \xa0a\n  b:\xa0c\ntext:\xa0d", {"prompt": "\xa0a\nb:\xa0c\n", "text": "d"}),
        ("commands:\n  - cut -d, -f1", {"commands": ("cut -d, -f1",)}),
        ("commands: [git\n  status]\ntext: a\n  b", {"commands": ("git status",), "text": "a b"}),
        ("text: 0 8 * * * #8点", {"text": "0 8 * * *"}),
        ("text:\tabc\t\nids: [1,\xa02\u200b]\u0020", {"text": "abc", "ids": ("1", "2")}),
        ("text: abc\u3000", {"text": "abc"}),
        ("ids:\n\xa0\xa0-\xa0a\n\xa0 - b\ntext:\xa0c", {"ids": ("a", "b"), "text": "c"}),
        ("text: 你好，世界 #注释\nids: ['a，b']", {"text": "你好，世界", "ids": ("a，b",)}),
        ("text: ${IDS}\nids: ['${IDS}']", {"text": "501,502", "ids": ("501,502",)}),
        ("ids: [group:fs, http://a/b?c=d]", {"ids": ("group:fs", "http://a/b?c=d")}),
        ("---\ntable: &a {count: 1, text: a}\n<<: *a\ntext: b\n---\n", {"count": 1, "text": "b"}),
        ("table: {a: , b: 1}\nids: # none yet", {"table": {"a": None, "b": 1}, "ids": ()}),
    ],
)
def test_habits_read_like_a_clean_file(text, meant):
    assert load(text).model_dump(include=set(meant)) == meant


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ids: 501, 502", "[a, b]"),
        ("ids: [501，502]", "plain commas"),
        ("ids: 【501】", "[a, b]"),
        ("ids:\n  - 代码，编程，bug", "[a, b]"),
        ("ids:\n  - +8613800138000, +8613800138001", "[a, b]"),
        ("ids: ${IDS}", "[a, b]"),
        ("ids: [“a, b”]", "plain quotes"),
        ("ids:\n  501\n  502", "each on its own `- ` line"),
        ("ids:\n  ${WAIT}\n  ${WAIT}", "each on its own `- ` line"),
        ("ids:\n  -a\n  -b", "each on its own `- ` line"),
        ("text: #general", "starts a comment"),
        ("text: 修复 issue #12 first", "starts a comment"),
        ("prompt: 修复 #12", "starts a comment"),
        ("table: &基础 {a: 1}", "anchor in ASCII"),
        ("text: &hunter2", "in quotes"),
        ("text: !hunter2", "in quotes"),
        ("text: {{hunter2}}", "in quotes"),
        ("text: Note: hunter2", "with a colon in quotes"),
        ('text: "C:\\Users"', "single quotes"),
        ('regex: "\\bPR\\b"', "single quotes"),
        ("table: {a: 1, hunter2}", "a plain colon"),
        ("text：hunter2\nids: a", "full-width"),
        ("text:hunter2\nids: a", "a space"),
        ("\u3000\u3000text: a", "full-width"),
        ("text: 你\x1b", "control character"),
        ("flag: false", "duplicate key"),
        ("wait: true", "such as 90s"),
        ("amount: nan", "finite"),
        ("---\ntext: a", "second document"),
        ("table: " + "[" * 200 + "]" * 200, "levels deep"),
        (
            "table: [&a0 a, " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(40)) + "]",
            "aliases",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_what_could_mean_two_things_is_refused(text, words):
    with pytest.raises(InputError, match=r"^f:2: ") as refusal:
        load(f"flag: true # 注释\n{text}\n")
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("export KEY = abc  \t", "abc"),
        ("KEY=abc\xa0\u200b", "abc"),
        ("KEY=“abc” # pasted", "abc"),
        ('KEY=" a #b"', " a #b"),
        ("KEY=pa$$w#rd$BASE${UNSET}", "pa$$w#rd$BASE${UNSET}"),
        ("KEY=${BASE}/v1", "b/v1"),
        ("KEY='${BASE}'", "${BASE}"),
        ("KEY=old\nKEY=new==", "new=="),
    ],
)
def test_env_lines(site, line, value):
    site.write(".env", f"BASE=b\n{line}\n")
    assert read_variables(site.path)["KEY"] == value


def test_an_edit_changes_no_other_value(site):
    rest = f"    aliases: [{', '.join(AS_TYPED.split())}]  # kept\n    name: “Lead”\n"
    path = site.write("crewgate.yaml", f"agents:\n  - id: 1\n    model: ollama/a\n{rest}")
    edit_config(Folder(site.path), lambda data: data.update(budget={"daily": 1.5}))
    assert path.read_text("utf-8").endswith(f"{rest}budget:\n  daily: 1.5\n")


def test_an_added_agent_goes_above_the_next_sections_comment(site):
    agents, rest = "agents:\n  - id: a  # first\n", "\n# Models\ndefaults: {model: ollama/a}\n"
    path = site.write("crewgate.yaml", agents + rest)
    edit_config(Folder(site.path), lambda data: data["agents"].append({"id": "b"}))
    assert path.read_text("utf-8") == f"{agents}  - id: b\n{rest}"


def test_a_secret_goes_into_the_file_that_a_linked_env_leads_to(site):
    real = site.configure().write("vault/env", "KEY=old\n")
    (link := site.path / ".env").unlink(missing_ok=True)
    link.symlink_to(real)
    edit_config(Folder(site.path), lambda data: None, {"KEY": "new"})
    assert (link.is_symlink(), real.read_text()) == (True, "KEY='new'\n")


TRICKY = st.text("a1.e0-+:#,，“”‘’'\"\\${}[&*!~ \t\n\xa0\u3000\u200b\u2028😀", max_size=8)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(TRICKY)
def test_what_the_importer_writes_is_read_back_and_nothing_crashes(tmp_path_factory, text):
    data = {"text": text, "ids": [text], "table": {text: text}}
    assert YamlFile(Path("f"), yaml_text(data)).load(Sample).model_dump(include=set(data)) == (
        data | {"ids": (text,)}
    )
    (folder := tmp_path_factory.getbasetemp()).joinpath(".env").write_text(env_line("KEY", text))
    assert read_variables(folder)["KEY"] == text
    (folder / ".env").unlink()
    try:
        load(f"text: {text}")
    except InputError as error:
        assert str(error).startswith("f:")


def test_an_item_that_is_indented_too_far_is_not_joined_to_the_one_above():
    with pytest.raises(InputError, match="each on its own `- ` line"):
        load("commands:\n  - git status\n   - npm test")


@pytest.mark.parametrize(
    "opening",
    [
        "steps:\n  - check:",
        "steps:\n  check:",
        "steps:\n  - run:",
        "stages:\n  a:\n    check:",
        "repos:\n  a:\n    setup:",
    ],
)
def test_two_commands_are_never_joined_into_one(opening):
    def read(value):
        return str(YamlFile(Path("f"), opening + value.replace("\n", "\n      ")).data())

    for joined in ("\nlint\ntest", " lint\ntest", ' "lint\ntest"', " 'lint \\\ntest'"):
        with pytest.raises(InputError, match="would run as one command"):
            read(joined)
    assert "lint\\ntest" in read(" |\nlint\ntest") and "lint\\ntest" in read(" 'lint\n\ntest'")
    assert "lint -q" in read(" >\nlint\n-q") and "lint -q" in read(' "lint \\\n-q"')


@pytest.mark.parametrize(
    "text",
    [
        "steps:\n  - task: Post it in #general",
        "cases:\n  - message: Make it #fff please",
        "cases:\n  - words:\n      - issue #12",
        "replies:\n  - when: issue #12",
    ],
)
def test_a_message_is_not_cut_at_a_hash(text):
    with pytest.raises(InputError, match="starts a comment"):
        YamlFile(Path("f"), text).data()
