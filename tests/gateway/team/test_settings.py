"""Process settings: the environment, then `.env`."""

import pytest

from crewgate.errors import InputError
from gateway.team.folder import Folder
from gateway.team.settings import ProcessSettings


@pytest.mark.parametrize(
    ("environment", "saved", "port"),
    [
        ({}, "", 8080),
        ({}, "CREWGATE_PORT=", 8080),
        ({}, "\ufeffexport CREWGATE_PORT = “81”\r\nCREWGATE_OTHER=x\r\n_env_prefix=x", 81),
        ({"BASE": "82"}, "CREWGATE_PORT=${BASE}", 82),
        ({"CREWGATE_PORT": "83"}, "CREWGATE_PORT=none", 83),
        ({"CREWGATE_PORT": ""}, "CREWGATE_PORT=84", 84),
        ({"PORT": "1", "crewgate_port": "2"}, "port=3", 8080),
    ],
)
def test_where_a_setting_comes_from(tmp_path, monkeypatch, environment, saved, port):
    monkeypatch.delenv("CREWGATE_PORT")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    (tmp_path / ".env").write_text(saved)
    assert ProcessSettings.of(Folder(tmp_path)).port == port


def test_a_bad_setting_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CREWGATE_PORT", "70000")
    with pytest.raises(InputError, match=r"^CREWGATE_PORT: it must be at most 65535"):
        ProcessSettings.of(Folder(tmp_path))
