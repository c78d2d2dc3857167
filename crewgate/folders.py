"""Where the team folder is. The gateway and the Python client must agree on it."""

import os
from pathlib import Path

CONFIG_NAME, ENV_NAME, STATE_NAME = "crewgate.yaml", ".env", ".crewgate"


def find_team_folder(given: str | os.PathLike[str] | None = None) -> Path:
    here = "." if Path(CONFIG_NAME).is_file() else "~/.crewgate"
    path = Path(given or os.environ.get("CREWGATE_DIR") or here).expanduser()
    return (path.parent if path.name == CONFIG_NAME else path).resolve()


def state_folder(team_folder: Path) -> Path:
    """Creates `.crewgate/` readable only by its owner: it holds the token and all conversations."""
    (state := team_folder / STATE_NAME).mkdir(mode=0o700, exist_ok=True)
    return state


def stored_path(team_folder: Path, name: str) -> Path:
    """Resolves a file name from the database, which is relative so that the folder can move.

    `.crewgate/` or a folder directly in it may be a link. No deeper link is followed.
    """
    parts = Path(name).parts
    return team_folder.joinpath(*parts[:2]).resolve().joinpath(*parts[2:])
