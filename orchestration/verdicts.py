"""Reads a verdict from the first line of a reply. In doubt, there is none."""

import re
from collections.abc import Collection, Mapping

APPROVED, REJECTED, REVISE = "APPROVED", "REJECTED", "REVISE"

Synonyms = Mapping[str, tuple[str, ...]]
_SYNONYMS: Synonyms = {
    APPROVED: ("approve", "通过", "批准", "同意"),
    REJECTED: ("reject", "拒绝", "驳回"),
    REVISE: ("修改", "需要修改", "返工"),
}
_CASUAL = ("yes", "ok", "okay", "好", "好的", "可以", "确认")  # "OK, let me look" approves nothing
_ASSENT = (APPROVED, "APPROVE", "PASS", "PASSED", "ACCEPT", "ACCEPTED", "LGTM", "OK", "YES")
FROM_PEOPLE: Synonyms = {
    APPROVED: (*_SYNONYMS[APPROVED], *_CASUAL, "lgtm"),
    REJECTED: (*_SYNONYMS[REJECTED], "no", "不同意", "不行", "不通过"),
    REVISE: _SYNONYMS[REVISE],
}

_DECORATION = re.compile(r"[*_`\[\]【】「」\"“”]")
_LEAD_IN = re.compile(
    r"[^\w~❌]*(?:\d[.)] )?(?:(?:final |my )?(?:verdict|decision|result|status|(?:审核|评审)?(?:结论|结果))"
    r"\s*(?:[:：–—-]|$)[^\w~❌]*)?",
    re.IGNORECASE,
)
_DOUBT = re.compile(r"\s*(?:[?？]|[:：=]\s*(?:no|false|否)\W*$)", re.IGNORECASE)
_CONDITION = re.compile(
    r"\W*(?:(?:if|only|unless|once|when|after|pending|provided|but|except|is not)\b"
    r"|not(?: yet)?\W*$|但|如果)",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"(?:\W*(?:thanks|thank you|please|go ahead|looks good|approved?|(?:do|ship|send|publish) it|it"
    r"|谢谢|没问题|通过|同意|发吧|发布))*[^\w?？]*",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r" (?!with\b|as\b|for\b|by\b)[a-z]")  # "Approved texts cite sources"


def _word(spelling: str) -> str:
    """Chinese may follow a Latin word directly; 通过率 is not 通过."""
    end = r"(?![A-Za-z0-9]|-[A-Za-z])" if spelling[-1].isascii() else r"(?!\w)"
    return "[ -]".join(map(re.escape, re.split("[ _-]", spelling))) + end


def usual_spelling(word: str) -> str:
    """`approve`, `yes` and `通过` are APPROVED; a word of no known meaning is itself, in capitals."""
    return next((each for each in FROM_PEOPLE if word.lower() in FROM_PEOPLE[each]), word.upper())


def is_bare(text: str) -> bool:
    """Whether it is a verdict and nothing else, as in "Revise." or "yes"."""
    return usual_spelling(re.sub(r"[\W_]+", " ", text).strip()) in FROM_PEOPLE


def first_line(text: str) -> str:
    """The first line that says anything, without Markdown or a label such as "Verdict:"."""
    for line in text.splitlines():
        if re.fullmatch(r"\s*```[a-z]*\s*", line):
            continue
        plain = " ".join(_DECORATION.sub(" ", line[:1000]).split())
        if said := _LEAD_IN.sub("", plain, count=1):
            return said
    return ""


def read_verdict(text: str, choices: Collection[str], synonyms: Synonyms = _SYNONYMS) -> str | None:
    line = first_line(text)
    crossed, line = line.startswith("❌"), line.lstrip("❌\ufe0f ")
    spellings = {word: choice for choice in choices for word in synonyms.get(choice, ())}
    spellings |= {choice: choice for choice in choices}
    for spelling in sorted(spellings, key=len, reverse=True):
        if not (found := re.match(_word(spelling), line, re.IGNORECASE)):
            continue
        verdict, rest = spellings[spelling], line[found.end() :]
        others = "|".join(_word(each) for each in choices if each != verdict) or "(?!)"
        unclear = [_DOUBT.match(rest), re.match(rf"\s*(?:[/|]|or|或)\s*(?:{others})", rest, re.I)]
        if verdict not in (REJECTED, REVISE):  # an objection may go on as it likes
            unclear.append(re.search(rf"\b(?:{others})", rest))
            if not (found[0].isupper() or _COURTESY.fullmatch(rest)):
                unclear.append(_SENTENCE.match(rest))
        if spelling == "no":
            unclear.append(re.match(r" \w", rest))  # "no problem"
        if verdict in _ASSENT and (crossed or _CONDITION.match(rest)):
            return None
        if spelling in _CASUAL and ("\n" in text.strip() or not _COURTESY.fullmatch(rest)):
            return None
        return None if any(unclear) else verdict
    return None
