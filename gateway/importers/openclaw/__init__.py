"""OpenClaw's openclaw.json, in its old and its present shape."""

from pathlib import Path

from gateway.importers.draft import TeamDraft
from gateway.importers.openclaw.agents import import_agents
from gateway.importers.openclaw.bindings import import_bindings
from gateway.importers.openclaw.channels import import_channels
from gateway.importers.openclaw.reading import Installation
from gateway.importers.openclaw.roster import AgentList
from gateway.importers.openclaw.services import import_image_model, import_mcp, import_providers
from gateway.importers.source import Setting

_STATE = {
    "cron": "Scheduled jobs are not carried. Ask an agent for each again, or write it as a workflow.",
    "credentials": "Logins and pairings stay with OpenClaw.",
    "extensions": "OpenClaw's plugins do not run here.",
    "~/.agents/skills": "Skills that other tools share are not copied. Put any in skills/.",
}


def translate(path: Path, draft: TeamDraft) -> None:
    claw = Installation(path, draft)
    roster = AgentList(claw)
    import_providers(claw)
    import_image_model(claw)
    import_mcp(claw)
    topic_agents = import_channels(claw)
    import_agents(claw, roster)
    import_bindings(claw, roster, topic_agents)
    _sessions(claw.config["session"], draft)
    for name, note in _STATE.items():
        if (place := claw.path(name)).exists():
            draft.report.left(str(place), note)


def _sessions(session: Setting, draft: TeamDraft) -> None:
    scope = session["dmScope"]
    if scope.word("main") == "main":
        note = (
            "In OpenClaw all direct chats shared one conversation. Here each person has their own."
        )
        draft.report.changed(scope, note)
    elif scope.word() != "per-account-channel-peer":
        draft.report.changed(scope, "A person has a separate conversation with each bot.")
    if session["groupScope"].word() == "main":
        draft.report.changed(session["groupScope"], "Each group has its own conversation.")
    if links := session["identityLinks"]:
        draft.report.left(links, "`people` links ids, but also admits them on every bot.")
