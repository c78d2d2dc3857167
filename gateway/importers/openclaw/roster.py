"""OpenClaw's agents and their ids."""

import re

from gateway.importers.names import as_id
from gateway.importers.openclaw.reading import Installation
from gateway.importers.source import Setting


def normal_id(text: str) -> str:
    """Normalises an id as OpenClaw does, but keeps a Chinese id, which OpenClaw would empty."""
    return re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:64] or as_id(text.lower())


def binding_list(config: Setting) -> list[Setting]:
    return [*config["bindings"].items(), *config["agents"]["bindings"].items()]


class AgentList:
    def __init__(self, claw: Installation) -> None:
        section, report = claw.config["agents"], claw.report
        listed = list(section["entries"].entries().items())
        if listed and section["list"]:
            report.left(section["list"], "OpenClaw ignores it beside `agents.entries`.")
        listed = listed or [(each["id"].word(), each) for each in section["list"].items()]
        if not listed:
            bound = (normal_id(each["agentId"].word()) for each in binding_list(claw.config))
            named = filter(None, dict.fromkeys(("main", *bound)))
            listed = [(name, Setting({}, f"agents.entries.{name}")) for name in named]
        self.agents: dict[str, Setting] = {}
        self._ids: dict[str, str] = {}
        for name, entry in listed:
            agent = claw.draft.names.claim_id(normal_id(name) or "main", entry)
            if not agent.isascii():
                note = (
                    "OpenClaw reads an id like this as `main`. It is kept as an agent of its own."
                )
                report.changed(entry, note)
            elif normal_id(name) != name.lower():
                report.changed(entry, f"Its id is `{agent}`, as OpenClaw reads it.")
            self.agents[agent] = entry
            self._ids.setdefault(name.lower(), agent)
        marked = [agent for agent, entry in self.agents.items() if entry["default"].flag(False)]
        owner = self.find(section["defaults"]["systemAgent"]["agentId"].word())
        section["ownership"].take()
        self.default = next(filter(None, (*marked, owner, *self.agents)))
        if len(marked) != 1 and not owner and len(self.agents) > 1:
            report.changed(section, f"No one agent is marked default, so {self.default} is.")

    def find(self, name: str) -> str | None:
        normal = normal_id(name)
        return self._ids.get(name.lower()) or (normal if normal in self.agents else None)

    def require(self, place: Setting) -> str:
        name = place.word()
        if agent := self.find(name) or (self.default if name.lower() == "main" else None):
            return agent
        raise place.invalid(f"no agent has the id `{name}`. Add the agent, or remove this entry")

    def among(self, patterns: list[str]) -> list[str]:
        if "*" in patterns:
            return list(self.agents)
        return list(filter(None, map(self.find, patterns)))
