"""Where the team folder is. The gateway and the Python client must agree on it."""

import os
from pathlib import Path

CONFIG_NAME, ENV_NAME, STATE_NAME = "crewgate.yaml", ".env", ".crewgate"


def find_team_folder(given: str | os.PathLike[str] | None = None) -> Path:
    here = "." if Path(CONFIG_NAME).is_file() else "~/.crewgate"
    path = Path(given or os.environ.get("CREWGATE_DIR") or here).expanduser()
    return (path.parent if path.name == CONFIG_NAME else path).resolve()


def state_folder(team_folder: Path) -> Path:
    """Made for its owner alone, since it holds the token and every conversation."""
    (state := team_folder / STATE_NAME).mkdir(mode=0o700, exist_ok=True)
    return state


def stored_path(team_folder: Path, name: str) -> Path:
    """The database names a file from the team folder, which may be moved or restored elsewhere.

    An operator may have made `.crewgate/` or a folder in it a link. No deeper link is followed.
    """
    parts = Path(name).parts
    return team_folder.joinpath(*parts[:2]).resolve().joinpath(*parts[2:])
