"""Changes crewgate.yaml and .env for the user, keeping their comments."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dotenv import set_key
from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver

from crewgate.atomic import replacing, write_whole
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


def _set_variables(env: Path, variables: Mapping[str, str]) -> None:
    with TemporaryDirectory(prefix=".env.", dir=env.resolve().parent) as scratch:
        draft = Path(scratch, env.name)  # set_key leaves litter beside it if it fails
        if env.exists():
            env.chmod(env.stat().st_mode & ~0o007)  # a service may need its group
            draft.write_text(read_text(env), encoding="utf-8")  # set_key misreads a BOM
        for name, value in variables.items():
            set_key(draft, name, value)
        write_whole(env, draft.read_bytes(), 0o600)


def edit_config(
    folder: Folder, change: Callable[[Any], None], secrets: Mapping[str, str] | None = None
) -> TeamConfig:
    """Apply `change` to the YAML and put `secrets` in .env; write nothing if the result is wrong."""
    folder.require_team()
    edited = _edited(YamlFile(folder.config_file), change)
    config = edited.load(TeamConfig, folder.variables() | dict(secrets or {}))
    with replacing(folder.config_file) as draft:  # both are written before either is replaced
        draft.write_text(edited.text, encoding="utf-8")
        if secrets:
            _set_variables(folder.env_file, secrets)
    return config
