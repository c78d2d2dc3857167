"""Walks the source for English that could reach a Chinese team's chat, where types cannot see it."""

import ast
import re
from functools import cache
from string import Formatter

import pytest

from tests.support.chinese import english_in
from tests.support.wire import ROOT

PACKAGES = ("agents", "channels", "crewgate", "gateway", "orchestration", "routing", "store")
TERMINAL_AND_API = ("gateway/setup/", "gateway/startup/", "gateway/importers/", "gateway/web/")
# Their arguments are said in a chat as they are, or within a notice.
SPEAKERS = {"Post", "notify", "tell_admins", "alert", "answer", "say", "reason", "verbatim"}
SPEAKERS |= {"quoted", "tell_of_wait", "Button"}


@cache
def calls():
    paths = (path for name in PACKAGES for path in sorted((ROOT / name).rglob("*.py")))
    texts = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in paths}
    return [
        (f"{path}:{node.lineno}", node)
        for path, text in texts.items()
        if re.search(rf"Phrase|Reason|Error|\b({'|'.join(SPEAKERS)})\(", text)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call)
    ]


def name_of(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def is_said(where, call):
    return name_of(call) in SPEAKERS and not where.startswith(TERMINAL_AND_API)


def literals(node):
    """The texts that an expression may give, with 0 for each value that is filled in."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.JoinedStr(parts):
            return [
                "".join(each.value if isinstance(each, ast.Constant) else "0" for each in parts)
            ]
        case ast.IfExp(_, one, other) | ast.BinOp(one, _, other):
            return literals(one) + literals(other)
        case ast.BoolOp(_, values):
            return [text for each in values for text in literals(each)]
    return []


def has_no_chinese_twin(where, call):
    if name_of(call) not in ("Phrase", "Reason") or len(call.args) != 2:
        return False
    en, zh = (re.sub(r"\{\w+(:\S+?)?\}", "0", " ".join(literals(each))) for each in call.args)
    return english_in(zh) or (english_in(en) and not re.search("[一-鿿]", zh))


def fills_in_other_values(where, call):
    if name_of(call) != "Phrase" or not all(map(literals, call.args)):
        return False
    en, zh = ({each[1] for each in Formatter().parse(literals(text)[0])} for text in call.args)
    return zh - en - {None}


def says_english(where, call):
    given = [*call.args, *(each.value for each in call.keywords if each.arg != "about")]
    return is_said(where, call) and any(english_in(t) for e in given for t in literals(e))


def says_an_errors_english(where, call):
    """`error.reason` is said in the team's language, and `str(error)` is not."""
    given = {ast.unparse(each) for each in (*call.args, *(each.value for each in call.keywords))}
    return is_said(where, call) and name_of(call) != "quoted" and given & {"error", "str(error)"}


def raises_english_that_admins_are_told(where, call):
    """An account's faults are told to the admins, and so are those of the team's files."""
    is_told = where.startswith("channels/") and name_of(call) == "CrewgateError"
    is_told |= name_of(call) == "ValueError" and bool(re.search(r"(config|definition)\.py", where))
    return is_told and any(english_in(text) for each in call.args for text in literals(each))


def refuses_a_page_in_english(where, call):
    """The console shows the errors of routes, and of what they call, in its reader's language."""
    is_shown = re.match(
        r"orchestration/|gateway/(editing/|web/|(?!openai).*(routes|pages)\.py)", where
    )
    is_refusal = re.fullmatch(r"(Crewgate|Input|NotFound|Forbidden)Error", name_of(call))
    return is_shown and is_refusal and any(english_in(t) for e in call.args for t in literals(e))


RULES = {
    has_no_chinese_twin: "Reason('it broke', 'it broke')",
    fills_in_other_values: "Phrase('{who} left', '{name} 已离开')",
    says_english: "crew.say(_FAILED, reason=why or f'its check failed {n} times')",
    says_an_errors_english: "crew.say(_FAILED, reason=str(error))",
    raises_english_that_admins_are_told: "CrewgateError('the line is down')",
    refuses_a_page_in_english: "NotFoundError(f'There is no step {name}.')",
}


@pytest.mark.parametrize("rule", RULES)
def test_no_call(rule):
    example = ast.parse(RULES[rule], mode="eval").body
    assert any(rule(where, example) for where in ("channels/a.py:1", "orchestration/a.py:1"))
    found = [where for where, call in calls() if rule(where, call)]
    assert not found, " ".join(found)
