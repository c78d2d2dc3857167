"""Keeps agents' ids, names and aliases unique."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from crewgate.text import first_free
from gateway.importers.report import Report
from gateway.importers.source import Setting, given
from routing.words import fold


def as_id(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-_")[:64]


def as_defined(name: str, defined: Collection[str]) -> str:
    """The spelling that an agent was defined with: `Dev` means `dev`, not one more agent."""
    alike = (each for each in defined if fold(as_id(each)) == fold(as_id(name)))
    return name if name in defined else next(alike, name)


class NameRegistry:
    """Call `claim_id` for every agent before `claim`, so that ids win over names."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._owners: dict[str, str] = {}

    def claim_id(self, wanted: str, place: Setting) -> str:
        agent = first_free(as_id(wanted) or "agent", "-", lambda id: id.casefold() in self._owners)
        if agent != wanted:
            self._report.changed(place, f"This id is taken or not allowed; it is now `{agent}`.")
        self._owners[agent.casefold()] = agent
        return agent

    def claim(self, agent: str, names: Iterable[str], place: Setting) -> dict[str, Any]:
        """Returns the agent's `name` and `aliases`, without those that another agent has."""
        kept: dict[str, str] = {}
        for name in filter(None, names):
            if self._owners.setdefault(name.casefold(), agent) == agent:
                kept.setdefault(name.casefold(), name)
            else:
                self._report.changed(place, f"`{name}` names another agent, and is dropped here.")
        name, *aliases = kept.values() or [""]
        return given(name=name, aliases=[a for a in aliases if a.casefold() != agent.casefold()])
