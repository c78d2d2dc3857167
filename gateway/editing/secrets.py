"""Sets secrets in .env. No operation gives one back."""

import asyncio
import os
import re
from collections import defaultdict

from fastapi import APIRouter
from pydantic import BaseModel, Field, SecretStr

from agents.models.providers import PRESETS
from crewgate.errors import InputError
from crewgate.phrases import Phrase
from crewgate.text import read_text
from crewgate.variables import read_env_file
from gateway.editing.editor import Editor, TheEditor
from gateway.editing.exposure import Place, holds_a_secret, references
from gateway.team.editing import set_variables, typed_secret
from gateway.team.folder import ConfigDraft
from gateway.web.api import Body

router = APIRouter(prefix="/api/v1/settings/secrets", tags=["settings"])

_SECRET_NAME = re.compile(r"[A-Z][A-Z0-9_]{0,99}(KEY|TOKEN|SECRET|PASSWORD)")
_NOT_A_SECRET = Phrase(
    "`{name}` cannot be set here. It must be used only as a key or token, or be a new name that "
    "ends in KEY, TOKEN, SECRET or PASSWORD, and must not start with CREWGATE_.",
    "不能在这里设置 `{name}`。它必须只用作密钥或令牌，或是以 KEY、TOKEN、SECRET、PASSWORD "
    "结尾的新名称，且不能以 CREWGATE_ 开头。",
)
_IN_ENVIRONMENT = Phrase(
    "`{name}` is set in the gateway's environment, which wins over .env. Change it there.",
    "`{name}` 已在网关的环境变量中设置，它优先于 .env。请在那里修改。",
)


class SecretState(BaseModel):
    name: str
    is_set: bool
    in_environment: bool = Field(description="If so, it cannot be set here.")
    used_by: list[str] = Field(description="Keys of crewgate.yaml.")


class NewSecret(Body):
    name: str = Field(max_length=200)
    value: SecretStr


def _uses(editor: Editor) -> dict[str, list[Place]]:
    uses = defaultdict(list)
    for name, place in references(editor.typed_config()):
        uses[name].append(place)
    config, variables = editor.team.config, editor.team.crew.variables
    for provider in {model.partition("/")[0] for each in config.agents for model in each.models}:
        names = PRESETS[provider].key_variables if provider in PRESETS else ()
        if names and not (provider in config.providers and config.providers[provider].api_key):
            name = next(filter(variables.get, names), names[0])
            uses[name].append(("providers", provider, "api_key"))
    return uses


def _may_set(name: str, places: list[Place]) -> bool:
    is_secret = all(map(holds_a_secret, places)) if places else _SECRET_NAME.fullmatch(name)
    return bool(is_secret) and not name.startswith("CREWGATE_")


def _list(editor: Editor) -> list[SecretState]:
    uses, saved = _uses(editor), read_env_file(editor.folder.path)
    return [
        SecretState(
            name=name,
            is_set=bool(saved.get(name) or os.environ.get(name)),
            in_environment=bool(os.environ.get(name)),
            used_by=sorted({".".join(place) for place in uses.get(name, [])}),
        )
        for name in sorted({*uses, *saved})
        if _may_set(name, uses.get(name, []))
    ]


@router.get("")
async def secrets(editor: TheEditor) -> list[SecretState]:
    """Their names, and whether each is set."""
    return await asyncio.to_thread(_list, editor)


@router.post("", status_code=204)
async def set_secret(given: NewSecret, editor: TheEditor) -> None:
    """Put it in .env. Whatever uses it has the new value when this returns."""
    name, folder = given.name.strip(), editor.folder

    def write() -> None:
        if not _may_set(name, _uses(editor).get(name, [])):
            raise InputError(_NOT_A_SECRET.reason(name=name))
        if os.environ.get(name):
            raise InputError(_IN_ENVIRONMENT.reason(name=name))
        secret = {name: typed_secret(given.value.get_secret_value())}
        editor.check_draft(ConfigDraft(read_text(folder.config_file), secret))
        set_variables(folder.env_file, secret)

    await editor.save(write, "secret.set", name)
