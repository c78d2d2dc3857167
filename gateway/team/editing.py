"""Changes crewgate.yaml and .env for the user, keeping their comments."""

import io
from collections.abc import Callable, Mapping
from typing import Any

from dotenv import set_key
from ruamel.yaml import YAML

from crewgate.files import YamlFile, read_text
from gateway.team.config import TeamConfig
from gateway.team.folder import Folder


def edit_config(
    folder: Folder, change: Callable[[Any], None], secrets: Mapping[str, str] | None = None
) -> None:
    """Apply `change` to the YAML and put `secrets` in .env; write nothing if the result is wrong."""
    folder.require_team()
    source = YamlFile(folder.config_file)
    source.data()  # explains a syntax error
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    change(data := yaml.load(source.text) or {})
    yaml.dump(data, edited := io.StringIO())
    variables = folder.variables() | dict(secrets or {})
    YamlFile(folder.config_file, edited.getvalue()).load(TeamConfig, variables)
    if secrets:
        folder.env_file.touch(mode=0o600)
        folder.env_file.write_text(read_text(folder.env_file), encoding="utf-8")  # drops a BOM
        for name, value in secrets.items():
            set_key(folder.env_file, name, value)
    folder.config_file.write_text(edited.getvalue(), encoding="utf-8")
