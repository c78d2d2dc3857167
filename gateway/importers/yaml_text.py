"""Writes YAML that is easy to read, and that crewgate reads back unchanged."""

from typing import Any

import yaml

from crewgate.yaml_reader import Fraction, plain_value


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    is_plain = type(read := plain_value(text)) is str and read == text and "“" not in text
    style = '"' if "\xa0" in text else "|" if "\n" in text else None if is_plain else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


def _fraction(dumper: _Dumper, number: Fraction) -> yaml.Node:
    tag = dumper.resolve(yaml.ScalarNode, number.typed, (True, False))  # so that none is written
    return dumper.represent_scalar(tag, number.typed)


_Dumper.add_representer(str, _text)
_Dumper.add_multi_representer(str, _text)
_Dumper.add_representer(Fraction, _fraction)


def yaml_text(data: Any) -> str:
    return yaml.dump(
        data,
        Dumper=_Dumper,
        width=120,
        allow_unicode=True,
        sort_keys=False,
        default_flow_style=None,
    )
