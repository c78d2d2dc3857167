"""The team that an importer builds up, before anything is written."""

import re
from pathlib import Path
from typing import Any

from gateway.importers.report import Report
from gateway.importers.source import Setting
from gateway.importers.variables import Filled, is_placeholder, literal, variable_in
from gateway.team.folder import Folder

_ORDER = ("timezone", "currency", "providers", "prices", "defaults", "agents", "channels")
_SHORTEST_MASKED = 12  # a key such as "ollama" is also a word


class Draft:
    def __init__(self, report: Report, source: Folder, target: Folder) -> None:
        self.report, self.root = report, source.path
        self._target_variables = target.variables()
        self.variables = self._target_variables | source.variables()
        self.config: dict[str, Any] = {}
        self.unpriced: list[str] = []  # capped models whose price the user has yet to give
        self.files: dict[str, Path | str] = {}  # a file to copy, or text
        self.workflows: dict[str, str] = {}  # those that do not load are set aside
        self.env: dict[str, str] = {}
        self._sources: list[Setting] = []

    def track(self, value: Any, where: str = "") -> Setting:
        self._sources.append(setting := Setting(value, where))
        return setting

    def secret(self, name: str, value: str, *, as_is: bool = False) -> Filled:
        """Puts the value in .env. A placeholder leaves an empty line there, to be filled in."""
        own_name = variable_in(value.template if isinstance(value, Filled) else value)
        value = "" if is_placeholder(value) and not as_is else str(value)
        name = re.sub(r"[^A-Z0-9]+", "_", name.upper()).lstrip("_0123456789")
        name = base = re.sub("^(?=CREWGATE_)", "IMPORTED_", own_name or name)  # those are ours
        number = 1
        # Two empty secrets will be filled in differently, unless the source says that they are one.
        while self._is_taken(name, value) or (name in self.env and not (value or own_name)):
            name = f"{base}_{(number := number + 1)}"
        self.env[name] = value
        return Filled.of(value, f"${{{name}}}", {name: value})

    def keep_variable(self, name: str) -> None:
        """For one that is read by its usual name. What the new folder already has stays."""
        if not self._target_variables.get(name):
            self.env.setdefault(name, self.variables[name])

    def needed_secret(
        self, name: str, value: str, place: Setting, *, as_is: bool = False
    ) -> Filled:
        if is_placeholder(secret := self.secret(name, value, as_is=as_is)):
            self.report.to_do(place, f"Missing or a placeholder: set {name_of(secret)} in .env.")
        return secret

    def address(self, name: str, url: str) -> str:
        """A URL may hold a secret as its user, in its query, or as a long part of its path."""
        may_hold_one = re.search(r"://[^/]*@|\?|://[^/]*/.*[^/]{16}", url)
        return self.secret(name, url) if may_hold_one else url

    def finish(self) -> None:
        for source in self._sources:
            for place in source.unread():
                self.report.left(place, "Not carried: it has no counterpart, or no effect, here.")
        self.report.agents = [agent["id"] for agent in self.config["agents"]]
        keys = dict.fromkeys((*_ORDER, *self.config))
        self.config = {key: self._written(self.config[key]) for key in keys if self.config.get(key)}
        self.report.secrets = [
            value
            for value in self.env.values()
            if len(value) >= _SHORTEST_MASKED and not value.startswith("/")
        ]

    def _is_taken(self, name: str, value: str) -> bool:
        """The environment wins over .env, so a name that means something else there is taken."""
        return self.env.get(name, self._target_variables.get(name, value)) != value

    def _written(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): self._written(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._written(item) for item in value]
        if isinstance(value, Filled):
            self.env |= {name: v for name, v in value.used.items() if name not in self.env}
            return value.template
        return literal(value) if isinstance(value, str) else value


def name_of(secret: Filled) -> str:
    return variable_in(secret.template)
