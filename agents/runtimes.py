"""`runtime`: the program that takes an agent's turns. `agents/coding/` runs it."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from crewgate.phrases import Reason
from crewgate.schema import Invalid, Section, nearest

PresetName = Literal["claude", "codex", "qwen", "opencode"]


class Runtime(Section):
    """Either a preset, or the command line of any program that speaks ACP."""

    acp: tuple[str, ...] = Field(min_length=1)

    @property
    def name(self) -> str:
        return self.acp[0]


class PresetRuntime(Runtime):
    """`acp` holds only the preset's name."""


def _runtime(value: object) -> object:
    names = get_args(PresetName)
    if value in names:
        return PresetRuntime(acp=(str(value),))
    command = value.get("acp") if isinstance(value, dict) else None
    is_command = isinstance(command, list | tuple) and command and str(command[0]).strip()
    if isinstance(value, Runtime) or (is_command and "\0" not in "".join(map(str, command or ()))):
        return value
    hint = nearest(value, names) if isinstance(value, str) else Reason("", "")
    raise Invalid(
        Reason(
            f"write {', '.join(names)} or {{acp: [program, argument, ...]}}. {hint}".strip(),
            f"请写 {'、'.join(names)} 或 {{acp: [程序, 参数, ...]}}。{hint.zh}",
        )
    )


RuntimeSetting = Annotated[Runtime, BeforeValidator(_runtime)]
