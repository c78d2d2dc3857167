"""Imports a channel's file of the folder-per-agent style: its bot and its routing."""

import re
from functools import partial
from typing import Any

from gateway.importers.draft import TeamDraft
from gateway.importers.names import as_defined
from gateway.importers.source import Setting, given

CREDENTIALS: dict[str, dict[str, tuple[str, ...]]] = {
    "feishu": {"app_id": ("app_id", "appId"), "app_secret": ("app_secret", "appSecret")},
    "telegram": {"token": ("bot_token", "token", "botToken")},
}
_ABOUT_ACCESS = re.compile("allow|deny|white|black|block|polic|admin|access|auth", re.IGNORECASE)


def import_channel(draft: TeamDraft, channel: str, file: Setting, listed: list[str]) -> None:
    """`listed` are the agents that name this channel in their own file."""

    def find(*keys: str) -> Setting:
        wrapped = (file[key] for key in (channel, "config", "channel", "credentials"))
        layers = (file, *(each for each in wrapped if isinstance(each.value, dict)))
        return next(filter(None, (layer.first(*keys) for layer in layers)), file[keys[0]])

    matches = _import_routing(draft, channel, find("routing"), find("default_agent"), listed)
    settings = given(
        enabled=None if find("enabled").flag(True) else False,
        base_url=draft.address(f"{channel}_URL", find("base_url").text()),
        allow_from=find("allow_from", "allowed_users").words(),
        groups=find("groups", "allowed_groups", "allowed_chats").words(),
        require_mention=None if find("require_mention").flag(True) else False,
    )
    credentials = {key: find(*names).text() for key, names in CREDENTIALS[channel].items()}
    if not settings.keys() & {"allow_from", "groups"}:
        # With no limit in the source, admit the people and chats that its rules name.
        if not any(_ABOUT_ACCESS.search(place) for place in file.unread()):
            settings |= _admitted_by(matches)
        note = "Only chats and people under `groups` and `allow_from` are heard; others must pair."
        draft.report.changed(file, note)
    draft.add_account(channel, "main", file, credentials, **settings)


def _admitted_by(matches: list[dict[str, Any]]) -> dict[str, Any]:
    """Admits whom the rules name. A rule for one person in one group admits them only there."""
    people: list[str] = []
    groups, pairs = [], []
    for match in matches:
        chat, senders = match.get("peer", "*"), match.get("sender", ())
        if not chat.startswith(("-", "oc_")):
            people += senders or [chat]
        elif senders:
            pairs += [(sender, chat) for sender in senders]
        else:
            groups.append(chat)
    people = [each for each in people if each != "*"]
    people += [f"{who} in {chat}" for who, chat in pairs if who not in ("*", *people)]
    return given(allow_from=list(dict.fromkeys(people)), groups=list(dict.fromkeys(groups)))


def _agent_id(draft: TeamDraft, place: Setting) -> str:
    """Adds an agent that has no folder. Else its chats would go to the default, which may do more."""
    if not (name := place.word()):
        raise place.invalid("expected an agent's id")
    if (name := as_defined(name, draft.agent_ids)) not in draft.agent_ids:
        agents = draft.config["agents"]
        agent = draft.agent_ids[name] = draft.names.claim_id(name, place)
        agents.append({"id": agent, "model": agents[0]["model"], "tools": {"allow": []}})
        note = f"There is no agents/{name}/agent.yaml. The agent has no persona and no tools."
        draft.report.to_do(place, note)
    return draft.agent_ids[name]


def _import_routing(
    draft: TeamDraft, channel: str, routing: Setting, default: Setting, listed: list[str]
) -> list[dict[str, Any]]:
    """Adds the channel's bindings, and returns the matches of its rules."""
    agent_of = partial(_agent_id, draft)

    bindings: list[dict[str, Any]] = []
    anywhere: list[dict[str, Any]] = []
    is_table = isinstance(routing.value, dict)
    if is_table:
        default = default or routing["default_agent"]
    for rule in routing.unwrap("rules").items():
        default = default or rule["default_agent"]
        if not (rule["agent"] or rule["match"]):
            continue
        match = rule["match"]
        chats = match["chat_id"].words()
        filters = given(sender=match["user_id"].words(), contains=match["contains"].words())
        if any(match.unread()):
            draft.report.left(rule, "The rule has a condition that crewgate lacks.")
            continue
        agent = agent_of(rule["agent"])
        binding: dict[str, Any] = {"agent": agent, "match": {"channel": channel} | filters}
        # In the source the first match wins. Ours prefer a chat's rule, so repeat the earlier ones.
        for each in (*anywhere, binding):
            bindings += [each | {"match": each["match"] | {"peer": chat}} for chat in chats]
        if not chats:
            anywhere.append(binding)
            bindings.append(binding)
    matches = [binding["match"] for binding in bindings]
    asks_model = is_table and str(routing["mode"].value).lower() == "llm"
    if asks_model:
        router = agent_of(routing["router_agent"] or default)
        routing["mode"].take()
        among = list(map(agent_of, routing["available_agents"].items())) or [router]
        bindings.append({"llm": {"router": router, "among": among}, "match": {"channel": channel}})
        if default:
            draft.report.left(default, "When the model cannot choose, the router agent answers.")
    elif agent := agent_of(default) if default else "".join(listed[:1]):
        bindings.append({"agent": agent, "match": {"channel": channel}})
    draft.config.setdefault("bindings", []).extend(bindings)
    agents = draft.config["agents"]
    fallback = draft.agent_ids.get(as_defined(default.word(), draft.agent_ids))
    if fallback and not any(each.get("default") for each in agents):
        next(each for each in agents if each["id"] == fallback)["default"] = True
    return matches
