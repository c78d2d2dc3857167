"""Git's patterns, for .gitignore and for the `glob` of `search`."""

import re
from contextlib import suppress
from itertools import groupby

_TOKEN = re.compile(r"(?:^|(?<=/))\*\*(?:/|$)|\*+|\\.|\[[!^]?\]?[^\]]*\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "?": "[^/]"}


def glob_regex(glob: str) -> str:
    """Matches a whole relative path. A glob without a slash matches a name at any depth."""
    parts = [] if "/" in glob else ["(?:.*/)?"]
    glob = glob.removeprefix("/")
    for found in _TOKEN.finditer(glob):
        token = found[0]
        if token in _WILDCARDS:
            parts.append(_WILDCARDS[token])
        elif token[0] == "*":
            is_last_part = found.end() == len(glob) and glob.endswith("/**")
            parts.append(".+" if is_last_part else "[^/]*")
        elif token[0] == "[" and len(token) > 2:
            negated = token[1] in "!^"
            members = re.sub(r"[\[\]&~|]", r"\\\g<0>", token[1 + negated : -1])
            parts.append(f"[{'^/' * negated}{members}]")
        else:
            parts.append(re.escape(token[-1]))
    return "".join(parts)


class IgnoreFile:
    """One .gitignore. Neighbouring lines are joined into one expression, since lists are long."""

    def __init__(self, folder: str, text: str) -> None:
        """`folder` is its path, with the last slash."""
        self._start = len(folder)
        lines = (re.sub(r"(?<!\\) +$", "", line) for line in text.splitlines())
        globs = [line for line in lines if line.strip("!/") and not line.startswith("#")]
        runs = [(keeps, list(run)) for keeps, run in groupby(globs, lambda g: g.startswith("!"))]
        self._runs = {
            is_folder: [
                (not keeps, *_joined([g[keeps:] for g in run if is_folder or not g.endswith("/")]))
                for keeps, run in reversed(runs)
            ]
            for is_folder in (False, True)
        }

    def ignores(self, path: str, name: str, is_folder: bool) -> bool | None:
        """None if no line speaks of it."""
        for verdict, names, paths in self._runs[is_folder]:
            if names.fullmatch(name) or paths.fullmatch(path, self._start):
                return verdict
        return None


def _joined(globs: list[str]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One for names and one for paths. Git, too, passes over a line that makes no sense."""
    names: list[str] = []
    paths: list[str] = []
    for glob in (each.removesuffix("/") for each in globs):
        regex = glob_regex(glob if "/" in glob else f"/{glob}")
        with suppress(re.error):
            (paths if "/" in glob else names).append(
                re.compile(regex).pattern if "[" in glob else regex
            )
    return re.compile("|".join(names), re.DOTALL), re.compile("|".join(paths), re.DOTALL)
