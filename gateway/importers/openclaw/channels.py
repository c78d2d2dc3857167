"""Bots: their credentials and transport."""

from typing import Any

from crewgate.network.proxies import Proxy
from gateway.importers.openclaw.access import AccessImporter
from gateway.importers.openclaw.reading import Installation
from gateway.importers.openclaw.roster import normal_id
from gateway.importers.source import Setting, given, inherited

TopicAgent = tuple[str, str, Setting]  # the account, the topic, and its `agentId`

# Our key, OpenClaw's, and the variable that stands in for it on the default account.
CREDENTIALS = {
    "feishu": (("app_id", "appId", ""), ("app_secret", "appSecret", "")),
    "telegram": (("token", "botToken", "TELEGRAM_BOT_TOKEN"),),
    "slack": (
        ("bot_token", "botToken", "SLACK_BOT_TOKEN"),
        ("app_token", "appToken", "SLACK_APP_TOKEN"),
    ),
    "discord": (("token", "token", "DISCORD_BOT_TOKEN"),),
    "whatsapp": tuple(
        (key, key, "") for key in ("phone_number_id", "token", "app_secret", "verify_token")
    ),
}
_IF_BOTH_RUN = {
    "feishu": "Feishu gives each event to only one of an app's connections, so messages go missing",
    "telegram": "Telegram lets only one program receive a bot's messages",
    "slack": "Slack gives each event to only one of an app's connections, so messages go missing",
    "discord": "Discord gives each message to both, so it is answered twice",
}
_DOMAINS = {"feishu": "", "lark": "https://open.larksuite.com"}


def import_channels(claw: Installation) -> list[TopicAgent]:
    topic_agents = []
    channels = claw.config["channels"]
    for channel, root in channels.entries().items():
        if channel not in CREDENTIALS:
            if channel != "defaults":
                claw.report.left(root, "crewgate has no such channel.")
            continue
        for name, own in _accounts(claw, channel, root).items():
            layers = (own, root) if own is not root else (root,)
            policy = {"groupPolicy": channels["defaults"]["groupPolicy"].take()}
            defaults = Setting(policy, "channels.defaults")
            access = AccessImporter(channel, (*layers, defaults), claw.report)
            credentials = _credentials(claw, channel, name, layers)
            settings = _transport(claw, channel, name, layers, credentials) | access.settings()
            if not (has_plugin := claw.has_plugin(channel)):
                note = "Its plugin is switched off. To use it, remove its `enabled: false`."
                claw.report.changed(own, note)
            if False in {has_plugin, *(layer["enabled"].flag(True) for layer in layers)}:
                settings = {"enabled": False} | settings
            claw.draft.add_account(channel, name, own, credentials, **settings)
            topic_agents += [(name, *each) for each in access.topic_agents]
        if trouble := _IF_BOTH_RUN.get(channel):
            note = f"Stop OpenClaw (`openclaw gateway stop`) before `crewgate serve`: {trouble}."
            claw.report.to_do(root, note)
        if channel == "whatsapp":
            note = "OpenClaw links a phone; crewgate uses Meta's Cloud API, in direct chats only."
            claw.report.changed(root, note)
    return topic_agents


def _accounts(claw: Installation, channel: str, root: Setting) -> dict[str, Setting]:
    accounts: dict[str, Setting] = {}
    for key, own in root["accounts"].entries().items():
        if (name := normal_id(key) or "default") in accounts:
            raise own.invalid(f"OpenClaw reads two accounts as `{name}`; rename one")
        if not name.isascii():
            claw.report.changed(own, "OpenClaw reads a name like this as `default`. It is kept.")
        accounts[name] = own
    _, identifying, variable = CREDENTIALS[channel][0]
    at_root = root[identifying] or root["tokenFile"] or claw.draft.variables.get(variable)
    inherits_it = any(  # such an account already is the root's bot, so do not add it twice
        own["enabled"].flag(True) and not (own[identifying] or own["tokenFile"])
        for own in accounts.values()
    )
    if not accounts or (at_root and not inherits_it):
        accounts.setdefault("default", root)
    first = normal_id(root["defaultAccount"].word()) or "default"
    return dict(sorted(accounts.items(), key=lambda each: each[0] != first))


def _credentials(
    claw: Installation, channel: str, name: str, layers: tuple[Setting, ...]
) -> dict[str, str]:
    found = {}
    for ours, theirs, variable in CREDENTIALS[channel]:
        place, file = inherited(theirs, *layers), inherited("tokenFile", *layers)
        value = claw.secret(place)
        if channel == "telegram" and file and not layers[0][theirs]:
            value = claw.secret_file(file)
        if not (place or file) and name == "default":
            value = claw.draft.variables.get(variable, "")
        found[ours] = value
    return found


def _transport(
    claw: Installation,
    channel: str,
    name: str,
    layers: tuple[Setting, ...],
    credentials: dict[str, str],
) -> dict[str, Any]:
    """Adds a webhook's secrets to `credentials`."""

    def get(key: str) -> Setting:
        return inherited(key, *layers)

    settings: dict[str, Any] = {}
    moved = f"Point the webhook at /channels/{channel}/{name} on crewgate's port"
    if channel == "feishu":
        domain = get("domain").word("feishu")
        settings |= given(base_url=_DOMAINS.get(domain.lower(), domain))
        if get("connectionMode").choice("websocket", "webhook") == "webhook":
            settings["mode"] = "webhook"
            credentials["encrypt_key"] = claw.secret(get("encryptKey"))
            credentials["verification_token"] = claw.secret(get("verificationToken"))
            claw.report.to_do(get("connectionMode"), f"{moved}.")
    elif channel == "telegram":
        settings |= given(base_url=claw.draft.address("TELEGRAM_URL", get("apiRoot").text()))
        if get("webhookUrl").word():
            note = f"The bot polls now. For a webhook, set `mode`, `secret` and `webhook_url`. {moved}."
            claw.report.changed(get("webhookUrl"), note)
    if proxy := get("proxy").text():
        try:
            Proxy.parse(proxy)
            settings["proxy"] = (
                claw.draft.secret(f"{channel}_PROXY", proxy) if "@" in proxy else proxy
            )
        except ValueError as error:
            claw.report.to_do(get("proxy"), f"Set the bot's `proxy`: {error}.")
    mode = get("streaming").unwrap("mode").take()
    return settings | ({"streaming": False} if mode in (False, "off") else {})
