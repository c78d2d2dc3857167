"""The modules that export capabilities, chat commands, API routes and CLI commands."""

from importlib import import_module
from typing import Any

_MODULES = {
    "gateway.core.capability": [
        "gateway.attachments.capability",
        "gateway.ci.capability",
        "gateway.core.clock",
        "gateway.chat.capability",
        "gateway.budget.cost_report",
        "gateway.streaming.live_previews",
        "gateway.heartbeats",
        "gateway.tools.mcp",
        "gateway.memory.capability",
        "gateway.tools.messaging",
        "gateway.providers.model_settings",
        "gateway.budget.capability",
        "gateway.observability.capability",
        "gateway.providers.outages",
        "gateway.streaming.platform_previews",
        "gateway.workflows.boards",
        "gateway.approvals.capability",
        "gateway.reload",
        "gateway.data.retention",
        "gateway.routing_checks.lint",
        "gateway.platforms.watchdog",
        "gateway.tools.web",
        "gateway.tools.files_and_shell",
        "gateway.workflows.faults",
        "gateway.workflows.capability",
    ],
    "gateway.core.chat_commands": [
        "gateway.access.commands",
        "gateway.chat.commands",
        "gateway.budget.commands",
        "gateway.approvals.commands",
        "gateway.requests.stop_command",
        "gateway.requests.commands",
        "gateway.workflows.commands",
    ],
    "gateway.web.api": [
        "gateway.chat.agent_runs",
        "gateway.teammates.routes",
        "gateway.observability.model_calls",
        "gateway.platforms.routes",
        "gateway.chat.routes",
        "gateway.budget.routes",
        "gateway.streaming.routes",
        "gateway.attachments.routes",
        "gateway.web.guard",
        "gateway.observability.health",
        "gateway.web.idempotency",
        "gateway.memory.routes",
        "gateway.observability.routes",
        "gateway.openai_api.routes",
        "gateway.access.routes",
        "gateway.web.errors",
        "gateway.approvals.routes",
        "gateway.requests.routes",
        "gateway.data.routes",
        "gateway.platforms.webhooks",
        "gateway.workflows.routes",
    ],
    "gateway.cli": [
        "gateway.teammates.cli",
        "gateway.chat.cli",
        "gateway.setup.check",
        "gateway.setup.connect",
        "gateway.budget.cli",
        "gateway.data.cli",
        "gateway.importers.cli",
        "gateway.setup.init",
        "gateway.access.cli",
        "gateway.approvals.cli",
        "gateway.routing_checks.cli",
        "gateway.setup.serve",
        "gateway.observability.cli",
        "gateway.workflows.cli",
    ],
}


def exported(user: str, name: str) -> list[Any]:
    return [
        getattr(each, name) for each in map(import_module, _MODULES[user]) if hasattr(each, name)
    ]
