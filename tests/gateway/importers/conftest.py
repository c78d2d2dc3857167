import json
from dataclasses import dataclass

import pytest

from crewgate.files import YamlFile
from gateway.app import load_team
from gateway.importers.importing import import_team
from gateway.routing_checks.explain import Probe, ask_bindings
from gateway.team.folder import Folder
from gateway.team.loading import Team


@dataclass
class Imported:
    folder: Folder
    report: dict
    team: Team

    @property
    def written(self):
        return YamlFile(self.folder.config_file).data()

    def agent(self, name):
        return self.team.config.by_id[name]

    def route(self, **message):
        return ask_bindings(self.team, Probe(**message)).agent

    def notes(self, kind, setting=""):
        return " ".join(each["note"] for each in self.report[kind] if setting in each["setting"])


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Writes files, given as text or data, and returns their folder."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("TELEGRAM_BOT_TOKEN", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "DISCORD_BOT_TOKEN"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, content in files.items():
            (path := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            path.write_text(text, encoding="utf-8")
        return tmp_path / "source"

    return write


@pytest.fixture
def imported(tmp_path, source):
    def run(files, name="team"):
        folder = Folder(tmp_path / name)
        report = import_team(source(files) if isinstance(files, dict) else files, folder)
        return Imported(folder, report.as_json(), load_team(folder))

    return run


@pytest.fixture
def claw(imported):
    return lambda files=None, **config: imported({"openclaw.json": config} | (files or {}))
