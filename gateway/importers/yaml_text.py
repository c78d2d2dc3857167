"""Writes YAML that is easy to read, and that crewgate reads back unchanged."""

import re
from typing import Any

import yaml

from crewgate.yaml_reader import TypedFloat, plain_value


def _text(dumper: Any, text: str) -> Any:
    if re.search("[\x85\xa0\u2028\u2029]", text):
        style = '"'
    elif "\n" in text:
        style = "|"
    else:
        is_plain = type(read := plain_value(text)) is str and read == text and "“" not in text
        style = "" if is_plain else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


def _fraction(dumper: Any, number: TypedFloat) -> Any:
    tag = dumper.resolve(yaml.ScalarNode, number.typed, (True, False))  # so that none is written
    return dumper.represent_scalar(tag, number.typed)


def _dumped(data: Any, base: Any) -> str:
    class Dumper(base):  # type: ignore[misc]
        def ignore_aliases(self, data: Any) -> bool:
            return True

    Dumper.add_representer(str, _text)
    Dumper.add_multi_representer(str, _text)
    Dumper.add_representer(TypedFloat, _fraction)
    return yaml.dump(
        data, Dumper=Dumper, width=120, allow_unicode=True, sort_keys=False, default_flow_style=None
    )


def yaml_text(data: Any) -> str:
    """libyaml is several times faster, but writes an emoji as an escape."""
    text = _dumped(data, yaml.CSafeDumper)
    return _dumped(data, yaml.SafeDumper) if "\\U" in text else text
