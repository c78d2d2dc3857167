"""`providers`, and the well-known ones that need no entry."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from pydantic import SecretStr

from crewgate.schema import Duration, Section, Url

SCRIPT = "script"  # replies come from `<model>.yaml` in the team folder
_LOCAL_DOMAINS = (".localhost", ".local", ".lan", ".internal", ".home.arpa")
_KEY_LIKE = re.compile(r"[\w*.…-]{4,}", re.ASCII)


class Provider(Section):
    api: Literal["openai", "openai-responses", "anthropic"] | None = None
    base_url: Url | None = None
    api_key: SecretStr | None = None
    headers: dict[str, SecretStr] = {}
    timeout: Duration = 300  # of silence from the server, during one call
    fallback_after: Duration | None = None  # of silence before an answer begins
    preview_first_answer: bool | None = None  # see `Endpoint`


@dataclass(frozen=True, slots=True)
class Preset:
    base_url: str
    key_variables: tuple[str, ...]
    starter_model: str
    api: str = "openai"
    dialect: str = ""  # whose quirks pydantic-ai should apply
    fallback_after: float = 8.0
    other_regions: tuple[str, ...] = ()  # the same company's, tried if `base_url` refuses the key


_QWEN = Preset(
    "https://dashscope.aliyuncs.com/compatible-mode/v1",
    ("DASHSCOPE_API_KEY", "QWEN_API_KEY"),
    "qwen-plus",
    dialect="alibaba",
    other_regions=(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "https://dashscope-us.aliyuncs.com/compatible-mode/v1",
    ),
)
_KIMI = Preset(
    "https://api.moonshot.ai/v1",
    ("MOONSHOT_API_KEY", "KIMI_API_KEY"),
    "kimi-k2.6",
    dialect="moonshotai",
    other_regions=("https://api.moonshot.cn/v1",),
)
_GLM_KEYS = ("ZHIPU_API_KEY", "ZHIPUAI_API_KEY", "GLM_API_KEY")
_BIGMODEL, _ZAI = "https://open.bigmodel.cn/api/paas/v4", "https://api.z.ai/api/paas/v4"
_GLM = Preset(_BIGMODEL, _GLM_KEYS, "glm-4.7", dialect="zai", other_regions=(_ZAI,))
_DOUBAO = Preset(
    "https://ark.cn-beijing.volces.com/api/v3",
    ("ARK_API_KEY", "DOUBAO_API_KEY"),
    "doubao-seed-2-1-pro-260915",
)
_GEMINI = Preset(
    "https://generativelanguage.googleapis.com/v1beta/openai",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "gemini-3.8-flash",
    fallback_after=30,  # it sends nothing while it thinks
)

PRESETS = {
    "anthropic": Preset(
        "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "claude-sonnet-4-6", api="anthropic"
    ),
    "openai": Preset(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "gpt-5.6-terra",
        dialect="openai",
        fallback_after=30,  # it sends no part while it reasons
    ),
    "deepseek": Preset(
        "https://api.deepseek.com", ("DEEPSEEK_API_KEY",), "deepseek-flash", dialect="deepseek"
    ),
    "qwen": _QWEN,
    "kimi": _KIMI,
    "glm": _GLM,
    "doubao": _DOUBAO,
    "minimax": Preset(
        "https://api.minimax.io/v1",
        ("MINIMAX_API_KEY",),
        "MiniMax-M2.7",
        other_regions=("https://api.minimaxi.com/v1",),
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        "openrouter/auto",
        dialect="openrouter",
    ),
    "gemini": _GEMINI,
    "zai": Preset(_ZAI, ("ZAI_API_KEY",), "glm-4.7", dialect="zai", other_regions=(_BIGMODEL,)),
    "ollama": Preset("http://localhost:11434/v1", (), "", dialect="ollama", fallback_after=30),
    "dashscope": _QWEN,
    "moonshot": _KIMI,
    "zhipu": _GLM,
    "volcengine": _DOUBAO,
    "google": _GEMINI,
}


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """A provider's entry laid over its preset."""

    name: str
    api: str
    dialect: str
    base_url: str
    api_key: str
    headers: Mapping[str, str]
    timeout: float
    fallback_after: float
    missing_variable: str  # the key variable that is needed and not set
    other_regions: tuple[str, ...] = ()
    # A self-hosted model may send reasoning as plain text, which only a finished answer reveals.
    preview_first_answer: bool = True

    @property
    def is_local(self) -> bool:
        """On this machine or its network. A paid provider behind a local relay is not."""
        if self.name in PRESETS and PRESETS[self.name].key_variables:
            return False
        host = urlsplit(self.base_url).hostname or ""
        try:
            return not ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith(_LOCAL_DOMAINS)

    @property
    def wire_api(self) -> str:
        """OpenAI's newer models take tools only through its Responses API."""
        is_openai = self.api == "openai" and self.base_url.startswith("https://api.openai.com/")
        return "openai-responses" if is_openai else self.api

    @property
    def is_dashscope(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        return self.dialect == "alibaba" or host.endswith(".aliyuncs.com")

    def without_secrets(self, text: str) -> str:
        secrets = (self.api_key, urlsplit(self.base_url).password or "", *self.headers.values())
        for secret in secrets:
            if len(secret) >= 6:
                text = text.replace(secret, "***")
        return _KEY_LIKE.sub(lambda word: "***" if self._quotes_key(word[0]) else word[0], text)

    def _quotes_key(self, word: str) -> bool:
        """Providers quote a key's start or end, as in `sk-abc***wxyz`."""
        key = self.api_key
        if len(key) < 12:  # a stand-in such as "ollama" is also a word
            return False
        runs = (word[at : at + 8] for at in range(len(word) - 7))
        return key[:6] in word or key[-4:] in word or any(run in key for run in runs)


def endpoint(name: str, entry: Provider | None, variables: Mapping[str, str]) -> Endpoint:
    entry, preset = entry or Provider(), PRESETS.get(name, Preset("", (), ""))
    from_variables = next(filter(None, map(variables.get, preset.key_variables)), "")
    key = (entry.api_key.get_secret_value() if entry.api_key else from_variables).strip()
    is_hosted = bool(preset.key_variables) and not entry.base_url
    return Endpoint(
        name,
        entry.api or preset.api,
        preset.dialect,
        entry.base_url or preset.base_url,
        key,
        {header: value.get_secret_value() for header, value in entry.headers.items()},
        entry.timeout,
        preset.fallback_after if entry.fallback_after is None else entry.fallback_after,
        "" if key or entry.base_url else "".join(preset.key_variables[:1]),
        () if entry.base_url else preset.other_regions,
        is_hosted if entry.preview_first_answer is None else entry.preview_first_answer,
    )


def first_model_with_a_key(variables: Mapping[str, str], apis: Collection[str] = ()) -> str | None:
    """Of the providers that speak one of `apis`, if any are given."""
    for name, preset in PRESETS.items():
        fits = not apis or endpoint(name, None, {}).wire_api in apis
        if fits and any(map(variables.get, preset.key_variables)):
            return f"{name}/{preset.starter_model}"
    return None
