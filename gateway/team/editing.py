"""Changes crewgate.yaml and .env for the user, keeping their comments."""

import io
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dotenv import set_key
from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver

from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.text import read_text
from crewgate.yaml_reader import plain_value, with_plain_indents
from gateway.team.config import TeamConfig
from gateway.team.folder import Folder


class _AsTyped(VersionedResolver):
    """What crewgate reads as text stays text, or +8613800138000 would be written without its +."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        read = plain_value(value) if kind is ScalarNode and value != "<<" else None
        if isinstance(read, str) or (isinstance(read, float) and repr(read) != value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


def _edited(source: YamlFile, change: Callable[[Any], None]) -> YamlFile:
    yaml = YAML()
    yaml.Resolver, yaml.preserve_quotes, yaml.width = _AsTyped, True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)

    def written(data: Any) -> YamlFile:
        yaml.dump(data, text := io.StringIO())
        return YamlFile(source.path, text.getvalue())

    meant = source.data() or {}
    refusal = "cannot be rewritten as it is typed, perhaps for a tab. Nothing was changed."
    try:
        data = yaml.load(with_plain_indents(source.text)) or {}
    except YAMLError as error:
        line = f":{mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"{source.path}{line}: {refusal}") from None
    if (before := written(data)).data() != meant:
        raise InputError(f"{source.path}: {refusal}")
    change(data)
    return YamlFile(source.path, _above_next_heading(before.text, written(data).text))


def _above_next_heading(before: str, after: str) -> str:
    """ruamel adds to a section's end below the blank lines and comments that open the next one."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    at = start = next((n for n, line in enumerate(old) if new[n : n + 1] != [line]), len(old))
    end = start + len(new) - len(old)
    if end <= start or new[end:] != old[start:] or not new[start].startswith(" "):
        return after
    while at and old[at - 1].startswith(("#", "\n")):
        at -= 1
    return "".join(old[:at] + new[start:end] + old[at:])


def _replace(path: Path, text: str) -> None:
    """A full disk or a crash must not leave half a file."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        draft.write_text(text, encoding="utf-8")
        shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def edit_config(
    folder: Folder, change: Callable[[Any], None], secrets: Mapping[str, str] | None = None
) -> TeamConfig:
    """Apply `change` to the YAML and put `secrets` in .env; write nothing if the result is wrong."""
    folder.require_team()
    edited = _edited(YamlFile(folder.config_file), change)
    config = edited.load(TeamConfig, folder.variables() | dict(secrets or {}))
    if secrets:
        env = folder.env_file.resolve()  # set_key would put a copy in a link's place
        env.touch(mode=0o600)
        env.chmod(env.stat().st_mode & ~0o007)  # a service may need its group
        _replace(env, read_text(env))  # drops a BOM, which set_key misreads
        for name, value in secrets.items():
            set_key(env, name, value)
    _replace(folder.config_file, edited.text)
    return config
