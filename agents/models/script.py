"""The `script` provider: fixed replies from a YAML file, for trying a team without a model."""

import re
from pathlib import Path
from typing import Any, Literal

from crewgate.files import YamlFile
from crewgate.phrases import Language, Phrase
from crewgate.schema import Many, Regex, Section

_NO_REPLY = Phrase("The script has no reply for this.", "演示脚本中没有对应的回复。")
_AS_MEANT = str.maketrans("｜\xa0", "| ")  # from an input method, and from a web page


class ScriptedReply(Section):
    agent: Many[str] = ()
    when: Regex = ""  # searched for, ignoring case, in the agent's last input
    after: Literal["message", "results", "tool"] = "message"
    say: str = ""
    call: dict[str, dict[str, Any]] = {}  # tools to call, with their arguments


class Script(Section):
    replies: Many[ScriptedReply] = ()

    def line_for(self, agent: str, after: str, heard: str, language: Language) -> ScriptedReply:
        for line in self.replies:
            speaks = not line.agent or agent in line.agent
            pattern, text = line.when.translate(_AS_MEANT), heard.translate(_AS_MEANT)
            if speaks and line.after == after and re.search(pattern, text, re.IGNORECASE):
                return line
        return ScriptedReply(say=_NO_REPLY(language))


def script_file(folder: Path, name: str) -> YamlFile:
    return YamlFile(folder / f"{name}.yaml")


def load_script(folder: Path, name: str) -> Script:
    return script_file(folder, name).load(Script)
