"""The one place that wires: which capabilities there are, their order, and what each is given."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from crewgate.errors import InputError
from crewgate.schema import Invalid
from gateway.access.capability import Access
from gateway.approvals.capability import Approvals
from gateway.attachments.capability import Attachments
from gateway.budget.capability import Budget
from gateway.chat.capability import Conversation
from gateway.ci.capability import Ci
from gateway.coding.capability import CodingAgents
from gateway.core.admins import tell_admins
from gateway.core.capability import Capability, with_hook
from gateway.core.chat_commands import Command
from gateway.core.clock import Clock
from gateway.core.runtime import Gateway
from gateway.data.retention import Retention
from gateway.editing.capability import Editing
from gateway.feishu_docs.capability import FeishuDocuments
from gateway.heartbeats import Heartbeats
from gateway.memory.capability import Memory
from gateway.observability.capability import Monitoring
from gateway.openai_api.capability import OpenAiApi
from gateway.platforms.capability import Platforms
from gateway.platforms.watchdog import Watchdog
from gateway.providers.capability import Providers
from gateway.pull_requests.capability import PullRequests
from gateway.reload import Reload
from gateway.repos.capability import Repos
from gateway.requests.capability import Requests
from gateway.routing_checks.lint import RoutingLint
from gateway.schedules.capability import Schedules
from gateway.search.capability import SearchIndexing
from gateway.setup.capability import Setup
from gateway.streaming.live_previews import LivePreviews
from gateway.streaming.platform_previews import Previews
from gateway.team.folder import ConfigDraft, Folder
from gateway.team.loading import CurrentTeam, Team, load_agents
from gateway.team.settings import ProcessSettings, Role
from gateway.teammates.capability import Teammates
from gateway.tools.files_and_shell import FileAndShellTools
from gateway.tools.hosts import SandboxHosts
from gateway.tools.mcp import Mcp
from gateway.tools.messaging import Messaging
from gateway.tools.web import Web
from gateway.workflows.boards import Boards, board_writer
from gateway.workflows.capability import Workflows
from gateway.workflows.faults import WorkflowFaults
from orchestration.crew import CrewHooks
from store.engine import Store

if TYPE_CHECKING:
    from fastapi import FastAPI

# Each class, and how it is built from the gateway's parts; `crewgate check` needs only the class.
# Hooks are called in this order. The first capability to take a message or an event keeps it.
# Models are offered tools in this order too, so changing it empties providers' prompt caches.
CAPABILITIES: dict[type[Capability], Callable[[Gateway], Capability]] = {
    Access: lambda g: Access(g.store, g.current, g.changes),
    Attachments: lambda g: Attachments(g.accounts),
    # Before Ci and Workflows: it takes its lock before any chat's, and must see every event.
    PullRequests: lambda g: PullRequests(g.store, g.current, g.changes),
    # Before Workflows: a run that passes must mark its cards fixed even if a workflow takes it.
    Ci: lambda g: Ci(g.accounts),
    Clock: lambda g: Clock(g.store),
    CodingAgents: lambda g: CodingAgents(g.store, g.node),
    Conversation: lambda g: Conversation(),
    LivePreviews: lambda g: LivePreviews(g.store, g.changes, g.node, g.relay is not None),
    Heartbeats: lambda g: Heartbeats(g.store, g.current, g.changes),
    Mcp: lambda g: Mcp(),
    Memory: lambda g: Memory(),
    Messaging: lambda g: Messaging(),
    Providers: lambda g: Providers(g.store, g.current, g.changes),
    Budget: lambda g: Budget(g.store, g.current, g.changes),
    Monitoring: lambda g: Monitoring(g.store, g.current, g.accounts, g.token, g.node, g.relay),
    Previews: lambda g: Previews(g.store, g.current, g.changes, g.accounts),
    Boards: lambda g: Boards(g.store, g.current, g.changes),
    Approvals: lambda g: Approvals(),
    Requests: lambda g: Requests(),
    Teammates: lambda g: Teammates(),
    OpenAiApi: lambda g: OpenAiApi(),
    Reload: lambda g: Reload(g.store, g.current, g.task_dispatcher, g.adopt),
    Editing: lambda g: Editing(),
    Setup: lambda g: Setup(),
    Retention: lambda g: Retention(g.store, g.current),
    RoutingLint: lambda g: RoutingLint(),
    SandboxHosts: lambda g: SandboxHosts(g.current),
    Schedules: lambda g: Schedules(g.store, g.current, g.changes),
    SearchIndexing: lambda g: SearchIndexing(g.store),
    Platforms: lambda g: Platforms(),
    Watchdog: lambda g: Watchdog(g.store, g.current, g.accounts),
    Web: lambda g: Web(),
    FileAndShellTools: lambda g: FileAndShellTools(g.store, board_writer),
    Repos: lambda g: Repos(g.current),
    FeishuDocuments: lambda g: FeishuDocuments(g.current, g.accounts),
    WorkflowFaults: lambda g: WorkflowFaults(g.store, g.current, g.changes),
    Workflows: lambda g: Workflows(g.store, g.current, g.changes),
}


def all_commands() -> dict[str, Command]:
    return {command.name: command for each in CAPABILITIES for command in each.commands}


def load_team(
    folder: Folder, hooks: CrewHooks | None = None, draft: ConfigDraft | None = None
) -> Team:
    """Raises `InputError` if a file is wrong that the team cannot run without."""
    team = load_agents(folder, hooks, draft)
    try:
        for each in CAPABILITIES:
            each.load(team)
    except Invalid as error:
        raise InputError(team.file.locate(error.at, error.reason)) from None
    return team


@asynccontextmanager
async def open_gateway(
    folder: Folder, role: Role = "all", patience: float = 0
) -> AsyncIterator[Gateway]:
    """A gateway that is ready, but does nothing yet. Outside a cluster it locks the folder."""
    folder.require_team()
    (settings := ProcessSettings.of(folder)).require_cluster_for(role)
    async with open_team(partial(load_team, folder), settings, role, patience) as gateway:
        yield gateway


@asynccontextmanager
async def open_team(
    load: Callable[[CrewHooks, ConfigDraft | None], Team],
    settings: ProcessSettings,
    role: Role = "all",
    patience: float = 0,
    extra: Sequence[Capability] = (),
) -> AsyncIterator[Gateway]:
    """Like `open_gateway`, for a team that is not just as its folder says."""
    capabilities: list[Capability] = []
    previewers: list[Capability] = []
    hooks = CrewHooks(
        lambda task: next(filter(None, (each.preview(task) for each in previewers)), None),
        lambda tx, text: tell_admins(tx, current.team, text, about="runs", every=0),
    )
    current: CurrentTeam = CurrentTeam(partial(load, hooks))
    with nullcontext() if settings.redis_url else current.team.folder.lock():
        gateway = Gateway(current, settings, role, capabilities, all_commands())
        try:
            capabilities += [*(build(gateway) for build in CAPABILITIES.values()), *extra]
            previewers += with_hook(capabilities, Capability.preview)
            await gateway.prepare(patience)
            yield gateway
        finally:
            await gateway.close()


def build_app(gateway: Gateway) -> "FastAPI":
    """The HTTP interface. A route may ask for one of these parts, or for a capability."""
    from gateway.web.api import build_api
    from gateway.web.dependencies import Attend

    core = (gateway.current, gateway.changes, gateway.accounts, gateway.intake)
    parts: dict[type, object] = {Store: gateway.store, Attend: gateway.attend}
    parts |= {type(each): each for each in (*core, *gateway.capabilities)}
    return build_api(gateway.capabilities, parts, gateway.token)
