"""The team that an importer builds up, before anything is written."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crewgate.text import first_free
from gateway.importers.names import NameRegistry
from gateway.importers.report import Report
from gateway.importers.source import Setting
from gateway.importers.variables import ExpandedText, escape_variables, is_placeholder, variable_in
from gateway.team.folder import Folder

_ORDER = ("timezone", "currency", "providers", "prices", "defaults", "agents", "channels")
_SHORTEST_MASKED = 12  # a key such as "ollama" is also a word


class TeamDraft:
    def __init__(self, report: Report, source: Folder, target: Folder) -> None:
        self.report, self.root = report, source.path
        self._target_variables = target.variables()
        self.variables = self._target_variables | source.variables()
        self.config: dict[str, Any] = {}
        self.unpriced: list[str] = []  # capped models whose price the user has yet to give
        self.files: dict[str, Path | str] = {}  # a file to copy, or text
        self.workflows: dict[str, str] = {}  # those that do not load are set aside
        self.env: dict[str, str] = {}
        self.names = NameRegistry(report)
        self.agent_ids: dict[str, str] = {}  # our id, by the source's name for the agent
        self._sources: list[Setting] = []

    def track(self, value: Any, where: str = "") -> Setting:
        self._sources.append(setting := Setting(value, where))
        return setting

    def secret(self, name: str, value: str, *, as_is: bool = False) -> ExpandedText:
        """Puts the value in .env. A placeholder leaves an empty line there, to be filled in."""
        own_name = variable_in(value.template if isinstance(value, ExpandedText) else value)
        value = "" if is_placeholder(value) and not as_is else str(value)
        name = re.sub(r"[^A-Z0-9]+", "_", name.upper()).lstrip("_0123456789")
        name = re.sub("^(?=CREWGATE_)", "IMPORTED_", own_name or name)  # that prefix is ours
        # Two empty secrets will be filled in differently, unless the source says that they are one.
        used = () if value or own_name else self.env
        name = first_free(name, "_", lambda each: each in used or self._is_taken(each, value))
        self.env[name] = value
        return ExpandedText.of(value, f"${{{name}}}", {name: value})

    def keep_variable(self, name: str) -> None:
        """Copies a variable to the new .env under the same name, unless it is already set there."""
        if not self._target_variables.get(name):
            self.env.setdefault(name, self.variables[name])

    def needed_secret(
        self, name: str, value: str, place: Setting, *, as_is: bool = False
    ) -> ExpandedText:
        if is_placeholder(secret := self.secret(name, value, as_is=as_is)):
            variable = variable_in(secret.template)
            self.report.to_do(place, f"Missing or a placeholder: set {variable} in .env.")
        return secret

    def address(self, name: str, url: str) -> str:
        """Moves a URL to .env if its user, its query or a long part of its path may be a secret."""
        may_hold_one = re.search(r"://[^/]*@|\?|://[^/]*/.*[^/]{16}", url)
        return self.secret(name, url) if may_hold_one else url

    def add_account(
        self, channel: str, name: str, place: Setting, credentials: Mapping[str, str], **keys: Any
    ) -> None:
        """Puts the credentials in .env. An account that lacks one is written disabled."""
        account: dict[str, Any] = {}
        missing = []
        for key, value in credentials.items():
            if key.endswith("_id") and not is_placeholder(value):
                account[key] = value
                continue
            account[key] = secret = self.secret(f"{channel}_{name}_{key}", value)
            if not secret:
                missing.append(variable_in(secret.template))
        if missing:
            account = {"enabled": False} | account
            self.report.to_do(
                place,
                f"The account {channel}.{name} is disabled, for missing or placeholder credentials. "
                f"Fill in {', '.join(missing)} in .env, then remove its `enabled: false`.",
            )
        self.config.setdefault("channels", {}).setdefault(channel, {})[name] = account | keys

    def finish(self) -> None:
        for source in self._sources:
            for place in source.unread():
                self.report.left(place, "Not carried: it has no counterpart, or no effect, here.")
        self.report.agents = [agent["id"] for agent in self.config["agents"]]
        keys = dict.fromkeys((*_ORDER, *self.config))
        self.config = {
            key: self._for_yaml(self.config[key]) for key in keys if self.config.get(key)
        }
        long = (value for value in self.env.values() if len(value) >= _SHORTEST_MASKED)
        self.report.secrets = [value for value in long if not value.startswith("/")]

    def _is_taken(self, name: str, value: str) -> bool:
        """The environment wins over .env, so a name that means something else there is taken."""
        return self.env.get(name, self._target_variables.get(name, value)) != value

    def _for_yaml(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): self._for_yaml(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._for_yaml(item) for item in value]
        if isinstance(value, ExpandedText):
            self.env |= {name: v for name, v in value.used.items() if name not in self.env}
            return value.template
        return escape_variables(value) if isinstance(value, str) else value
