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
from crewgate.phrases import Reason
from crewgate.text import read_text
from crewgate.yaml_reader import plain_value, with_plain_indents
from gateway.team.comments import with_comments_in_place, with_entries_moved, with_lost_comments
from gateway.team.config import TeamConfig
from gateway.team.folder import ConfigDraft, Folder
from gateway.team.yaml_changes import plain_copy, reconcile

_NOT_ONE_LINE = Reason(
    "Give the secret as one line, without a backslash.", "请把密钥写成一行，且不含反斜杠。"
)
_TANGLED = Reason(
    "crewgate.yaml shares this part through an anchor, so it must be changed in the file.",
    "crewgate.yaml 通过锚点共用了这部分内容，请直接在文件中修改。",
)


class _AsTyped(VersionedResolver):
    """What crewgate reads as text stays text, or +8613800138000 would be written without its +."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        read = plain_value(value) if kind is ScalarNode and value != "<<" else None
        if isinstance(read, str) or (isinstance(read, float) and repr(read) != value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


def _edited(source: YamlFile, change: Callable[[Any], object]) -> YamlFile:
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
    whole = with_lost_comments(source.text, before.text)
    return YamlFile(source.path, with_comments_in_place(whole, written(data).text))


def typed_secret(typed: str) -> str:
    """Without the spaces that pasting adds. Refuses what .env would not give back the same."""
    if not (secret := typed.strip()) or not secret.isprintable() or "\\" in secret:
        raise InputError(_NOT_ONE_LINE)
    return secret


def set_variables(env: Path, variables: Mapping[str, str]) -> None:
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
    with folder.edit_lock():
        return _save(folder, _edited(YamlFile(folder.config_file), change), secrets or {})


def edit_values(
    folder: Folder, change: Callable[[Any], None], secrets: Mapping[str, str] | None = None
) -> TeamConfig:
    """Like `edit_config`, but `change` gets plain data in which no two places share a value."""
    folder.require_team()
    with folder.edit_lock():
        return _save(folder, with_values(YamlFile(folder.config_file), change), secrets or {})


def with_values(source: YamlFile, change: Callable[[Any], None]) -> YamlFile:
    """The file, with only those lines rewritten whose values `change` alters."""
    change(wanted := plain_copy(source.data()))
    source = with_entries_moved(source, wanted)
    old = plain_copy(source.data())
    edited = _edited(source, lambda tree: reconcile(tree, old, wanted))
    if plain_copy(edited.data()) != plain_copy(wanted):
        raise InputError(_TANGLED)
    return edited


def _save(folder: Folder, edited: YamlFile, secrets: Mapping[str, str]) -> TeamConfig:
    folder.check_draft(ConfigDraft(edited.text, secrets))
    config = edited.load(TeamConfig, folder.variables() | dict(secrets))
    with replacing(folder.config_file) as draft:  # both are written before either is replaced
        draft.write_text(edited.text, encoding="utf-8")
        if secrets:
            set_variables(folder.env_file, secrets)
    return config
