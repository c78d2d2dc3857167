"""A shipped template, pointed at the simulators, and a model that plays its parts."""

import asyncio
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from gateway.team.editing import edit_config
from gateway.team.folder import Folder
from gateway.team.starter import write_team
from tests.simulators.model import Call, failure
from tests.support.wire import until

CUE = object()  # in a part: the agent's next model call hangs until `Cast.cue`


def install(site, template, language="en", change=lambda config: None, repository=None, **sections):
    write_team(Folder(site.path), template, language, repository)
    return use_simulator(site, change, **sections)


def use_simulator(site, change=lambda config: None, **sections):
    """Each agent's model becomes `fake/<its id>`, so that the simulator knows who is asking."""

    def point(config):
        config["providers"] = {"fake": {"base_url": f"{site.model.url}/v1", "api_key": "fake"}}
        for agent in config["agents"]:
            agent["model"] = f"fake/{agent['id']}"
        config.update(sections)
        change(config)

    edit_config(Folder(site.path), point)
    return site


def bot(platform, **settings):
    return {platform.channel: {"main": platform.account(groups=[platform.GROUP], **settings)}}


def rewrite(site, name, old, new):
    """An edit that the file's own comment asks its user to make."""
    text = (site.path / name).read_text(encoding="utf-8")
    assert old in text
    site.write(name, text.replace(old, new))


def deliver_to_group(site, platform, *workflows):
    for name in workflows:
        group = json.dumps({"channel": platform.channel, "chat": platform.GROUP})
        rewrite(site, f"workflows/{name}.yaml", "{channel: local, chat: team}", group)


@dataclass
class Until:
    """In a part: a call that is repeated until the agent has just heard the text."""

    text: str
    call: Call


class Cast:
    """Each agent says its lines once, in order. A call too many is refused, and remembered."""

    def __init__(self, model, part_of=lambda asked: asked.agent, **parts):
        self.left = {agent: list(lines) for agent, lines in parts.items()}
        self.unscripted, self._model, self._part_of = [], model, part_of
        self._held = set()
        model.answer = self._answer

    async def _answer(self, asked):
        lines = self.left.get(self._part_of(asked), [])
        if lines and isinstance(lines[0], Until):
            if lines[0].text not in asked.last:
                return lines[0].call
            lines.pop(0)
        while lines and lines[0] is CUE:
            self._held.add(asked.agent)
            await asyncio.sleep(0.02)
        if not lines:
            self.unscripted.append((asked.agent, asked.last))
            return failure(400, f"{asked.agent} has no line left")
        if isinstance(lines[0], Until):
            return await self._answer(asked)
        line = lines.pop(0)
        return line(asked) if callable(line) else line

    def cue(self, *agents):
        for agent in agents:
            assert self.left[agent].pop(0) is CUE, agent
            self._held.discard(agent)

    async def reaches_cue(self, agent):
        await until(lambda: agent in self._held or self.unscripted)
        assert self.unscripted == []

    def heard(self, agent):
        """All that the agent was told, by people and by tools."""
        asked = self._model.asked_of(agent)
        return "\n".join(text for each in asked for text in each.results or [each.last])

    def assert_played_once(self):
        assert self.unscripted == []
        assert {agent: lines for agent, lines in self.left.items() if lines} == {}


async def reached(site, path, step, status="completed", round=1):
    """The run or project at `path`, once the step has that status in that round."""

    async def look():
        run = await site.api.get(path)
        assert run["state"] != "failed", run["result"]
        found = next(each for each in run["steps"] if each["id"] == step)
        return (found["status"], found["round"]) == (status, round) and run

    return await until(look)


async def crash(site):
    await site.kill()
    await site.spawn()


async def run_on_schedule(site, workflow, zone, form):
    """Returns the time of the next tick, and brings that tick forward to now."""
    due = next(w["next_run"] for w in await site.api.get("/workflows") if w["name"] == workflow)
    query = "UPDATE schedules SET due = 1 WHERE kind = ? AND name = ?"
    await until(lambda: site.rows("SELECT 1 FROM schedules WHERE kind = 'cron'"))
    with closing(sqlite3.connect(site.path / ".crewgate" / "crewgate.db")) as database, database:
        assert database.execute(query, ["cron", workflow]).rowcount == 1
    with (site.path / "crewgate.yaml").open("a") as config:
        config.write("# A reload has the server look at its schedules.\n")
    return datetime.fromtimestamp(due, ZoneInfo(zone)).strftime(form)
