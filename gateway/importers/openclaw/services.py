"""Model providers and MCP servers."""

import re
from typing import Any

from agents.models.providers import PRESETS
from gateway.importers.models import usable_model
from gateway.importers.openclaw.reading import Installation, read_json
from gateway.importers.source import Setting, given
from gateway.importers.variables import is_placeholder

_APIS = {
    "openai-completions": "openai",
    "openai-responses": "openai-responses",
    "anthropic-messages": "anthropic",
    "ollama": "openai",
}
_SECRET_OPTION = re.compile(
    r"-p|-[\w-]*(key|token|secret|pass|pw|auth|header)[\w-]*", re.IGNORECASE
)
_OPTION = re.compile(r"-[A-Za-z]|--[a-z]+(-[a-z]+)*")
_PACKAGE = re.compile(r"(@[a-z0-9-]+/)?[a-z][a-z0-9._-]*((@|==)[\w.]+)?")
_LAUNCHERS = ("npx", "bunx", "uvx")


def import_providers(claw: Installation) -> None:
    draft = claw.draft
    providers = draft.config["providers"] = {}
    draft.config["prices"] = {}
    claw.config["models"]["mode"].take()
    for name, source in claw.config["models"]["providers"].entries().items():
        name, api, url = name.lower(), source["api"].word(), source["baseUrl"].text()
        if api and api not in _APIS:
            note = f"crewgate lacks the API {api}; `baseUrl` is dropped."
            claw.report.changed(source["api"], note)
            api = url = ""
        if url and not re.match(r"https?://[^/\s]", url):
            claw.report.to_do(source["baseUrl"], "This is not a URL, so the provider is left out.")
            continue
        if not url and name not in PRESETS:
            claw.report.left(source, "The provider has no usable `baseUrl`.")
            continue
        if api == "ollama" and url:
            url = url.rstrip("/").removesuffix("/v1") + "/v1"
        providers[name] = entry = given(
            api=_APIS.get(api, "openai" if url else None),
            base_url=draft.address(f"{name}_URL", url),
            headers=secrets_in(claw, source["headers"], name),
            timeout=source["timeoutSeconds"].number() or None,
        )
        if key := source["apiKey"]:
            value = claw.secret(key)
            if re.fullmatch(r"[A-Z][A-Z0-9_]*_(KEY|TOKEN)", value):  # old files name the variable
                value = draft.variables.get(value, "")
            entry["api_key"] = draft.needed_secret(f"{name}_API_KEY", value, key)
        for row in source["models"].items():
            _price(claw, f"{name}/{row['id'].word()}", row["cost"])


def import_image_model(claw: Installation) -> None:
    place = claw.config["agents"]["defaults"]["imageGenerationModel"].unwrap("primary")
    if place and (model := usable_model(claw.draft, place.word(), place)):
        claw.draft.config["services"] = {"image": {"model": model}}


def _price(claw: Installation, model: str, cost: Setting) -> None:
    read, written = cost["input"].number() or 0, cost["output"].number() or 0
    cached = given(
        cache_read=cost["cacheRead"].number() or None,
        cache_write=cost["cacheWrite"].number() or None,
    )
    if read or written:
        claw.draft.config["prices"][model] = {"input": read, "output": written} | cached
    elif cost:
        claw.report.changed(cost, "A price of zero counts as unknown, not as free.")


def model_row(claw: Installation, model: str) -> Setting:
    provider, _, name = model.partition("/")
    providers = claw.config["models"]["providers"].entries().items()
    rows = (
        row for key, each in providers if key.lower() == provider for row in each["models"].items()
    )
    return next((row for row in rows if row["id"].word() == name), Setting(None))


def adopt_stored_keys(claw: Installation, agent: str, entry: Setting) -> None:
    """Old releases keep providers' keys beside the agent."""
    folder = claw.path(entry["agentDir"].word(f"agents/{agent}/agent"))
    if entry["agentDir"]:
        claw.report.left(entry["agentDir"], "Sessions, logins and pairings stay with OpenClaw.")
    if not (path := folder / "auth-profiles.json").is_file():
        return
    for profile in Setting(read_json(path), f"{path}: ")["profiles"].entries().values():
        provider, key = profile["provider"].word().lower(), claw.secret(profile["key"])
        if profile["type"].word() != "api_key" or is_placeholder(key):
            continue
        if (own := claw.draft.config["providers"].get(provider)) is not None:
            if "api_key" not in own:
                own["api_key"] = claw.draft.secret(f"{provider}_API_KEY", key)
        elif provider in PRESETS and (names := PRESETS[provider].key_variables):
            claw.draft.variables.setdefault(names[0], key)


def secrets_in(claw: Installation, table: Setting, prefix: str) -> dict[str, str]:
    """Moves every value of an `env` or `headers` table to .env, since any may be a secret."""
    values = {
        key: str(place.take()).lower() if isinstance(place.value, bool) else claw.secret(place)
        for key, place in table.entries().items()
    }
    return {
        key: claw.draft.needed_secret(f"{prefix}_{key}", value, table[key])
        if value or isinstance(table[key].value, dict)
        else ""
        for key, value in values.items()
    }


def import_mcp(claw: Installation) -> None:
    servers: dict[str, Any] = claw.draft.config.setdefault("mcp", {})
    for name, source in claw.config["mcp"]["servers"].entries().items():
        fault = ""
        if not source["enabled"].flag(True) or source["disabled"].flag(False):
            fault = "The server is switched off."
        elif source["toolFilter"]:
            fault = "The server's tools are filtered. Add it by hand, with `tools.deny`."
        elif not re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII) or "__" in name:
            fault = "crewgate does not allow this name for a server. Add it by hand."
        elif source["command"]:
            servers[name] = given(
                command=_command(claw, name, source), env=secrets_in(claw, source["env"], name)
            )
        elif re.match("https?://", url := source["url"].text()):
            servers[name] = given(
                url=claw.draft.secret(f"{name}_URL", url) or url,  # its path is often the key
                headers=secrets_in(claw, source["headers"], name),
            )
        else:
            fault = "The server has no `command` and no usable `url`."
        if fault:
            claw.report.left(source, fault)


def _command(claw: Installation, server: str, source: Setting) -> list[str]:
    """Any argument could be a password, so all go to .env except options and package names."""
    program = source["command"]
    words = [program.text()]
    expects_package = words[0] in _LAUNCHERS
    if " " in words[0]:  # perhaps a whole command line
        words = [claw.draft.needed_secret(f"{server}_COMMAND", words[0], program)]
    for number, item in enumerate(source["args"].items(), 1):
        word = item.text()
        is_option = _OPTION.fullmatch(word) and not _SECRET_OPTION.fullmatch(words[-1])
        if is_option or not word or (expects_package and _PACKAGE.fullmatch(word)):
            words.append(word)
        else:
            as_is = "${" not in word  # `todo` and `./...` only look like placeholders
            name = f"{server}_ARGUMENT_{number}"
            words.append(claw.draft.needed_secret(name, word, item, as_is=as_is))
        expects_package = expects_package and word in ("-y", "--yes")
    source["args"].take()
    return words
