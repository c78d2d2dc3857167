"""`agents`, `defaults`, `providers` and `limits`, and how they fit together."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from agents.budget.config import AgentBudget, Currency, Price, TeamBudget
from agents.models.providers import PRESETS, SCRIPT, Provider
from agents.output import JsonSchema
from agents.repos.config import RepoAccess, RepoName, Repository
from agents.runtimes import Runtime, RuntimeSetting
from agents.services import AgentServices, TeamServices
from agents.tools.config import ToolSettings
from crewgate.phrases import Language, Reason
from crewgate.schema import Destination, Duration, Invalid, Many, Section, TimeZone, nearest

_SHORTER_ANSWERS = (4096, 2048, 1024)
_CODING_TIMEOUT = 3600.0


def _model_name(name: str) -> str:
    if not all(name.partition("/")):
        raise Invalid(
            Reason(
                "write it as provider/model, such as deepseek/deepseek-flash",
                "请写成“服务商/模型”，例如 deepseek/deepseek-flash",
            )
        )
    return name


def _agent_id(name: str) -> str:
    if not name.replace("-", "").replace("_", "").isalnum():
        raise Invalid(
            Reason(
                "an id holds only letters, digits, - and _; put the rest in `name`",
                "id 只能包含字母、数字、- 和 _，其余内容请写在 `name` 中",
            )
        )
    return name


ModelName = Annotated[str, AfterValidator(_model_name)]


class Heartbeat(Section):
    every: Duration
    deliver_to: Destination | None = None


class AgentDefaults(ToolSettings, AgentServices):
    model: ModelName | None = None
    fallbacks: Many[ModelName] = ()
    runtime: RuntimeSetting | None = None
    description: str = ""
    prompt: str = ""
    workspace: str = ""  # default: agents/<id>
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int = Field(8192, gt=0)
    talks_to: Many[str] = ()
    heartbeat: Heartbeat | None = None
    timeout: Duration = 600
    fallback_agent: str | None = None
    context_window: int | None = Field(None, ge=1000)  # in tokens; default: the model's own
    output_format: str = ""
    output_schema: JsonSchema | None = Field(None, alias="schema")
    budget: AgentBudget = Field(default_factory=AgentBudget)
    repos: dict[str, RepoAccess] = {}


class Agent(AgentDefaults):
    id: Annotated[str, AfterValidator(_agent_id)]
    name: str = ""
    aliases: Many[str] = ()
    icon: str = ""
    default: bool = False

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def models(self) -> tuple[str, ...]:
        """A program's requests are made for one model, so no other can take them."""
        return tuple(dict.fromkeys((self.model or "", *(() if self.runtime else self.fallbacks))))

    @property
    def turn_timeout(self) -> float:
        """A coding agent's turns are longer, unless `timeout` is given."""
        is_default = "timeout" not in self.model_fields_set
        return _CODING_TIMEOUT if self.runtime and is_default else self.timeout

    def answer_lengths(self, accepted: int | None = None) -> list[int]:
        """What to ask for as `max_tokens`, longest first. Only the default may be lowered."""
        if "max_tokens" in self.model_fields_set:
            return [self.max_tokens]
        longest = min(accepted or self.max_tokens, self.max_tokens)
        longest = min(longest, self.context_window // 4) if self.context_window else longest
        return [longest, *(each for each in _SHORTER_ANSWERS if each < longest)]

    @property
    def folder(self) -> str:
        return self.workspace or f"agents/{self.id}"


class Limits(Section):
    turns_per_request: int = Field(20, gt=0)
    steps_per_turn: int = Field(40, gt=0)
    delegation_depth: int = Field(2, ge=0)
    concurrency: int = Field(256, gt=0)
    retries: int = Field(2, ge=0)
    coding_agents: int = Field(4, gt=0)  # programs that run at once, on each node
    coding_agent_idle: Duration = 120  # until one that has no turn is ended
    coding_agent_silence: Duration = Field(300, gt=0)  # until one that does nothing counts as hung
    schedules_per_person: int = Field(20, ge=0)
    schedule_interval: Duration = Field(60, ge=1)


def _merged(base: Any, over: Any) -> Any:
    """Mappings merge key by key, so that an agent's `tools.allow` keeps the default's `deny`.

    A schema is the exception: an agent's own replaces the default whole.
    """
    if isinstance(base, dict) and isinstance(over, dict):
        return base | over
    if isinstance(over, Runtime) or not (isinstance(base, Section) and isinstance(over, Section)):
        return over
    update = {
        name: _merged(getattr(base, name), getattr(over, name))
        if name in over.model_fields_set
        else getattr(base, name)
        for name in base.model_fields_set - (over.model_fields_set & {"output_schema"})
    }
    return over.model_copy(update=update)


class AgentsConfig(TeamServices):
    language: Language = "en"
    timezone: TimeZone = "UTC"
    currency: Currency = Field(default_factory=Currency)
    providers: dict[str, Provider] = {}
    prices: dict[ModelName, Price] = {}
    budget: TeamBudget = Field(default_factory=TeamBudget)
    repos: dict[RepoName, Repository] = {}
    defaults: AgentDefaults = Field(default_factory=AgentDefaults)
    agents: Many[Agent] = Field(min_length=1)
    limits: Limits = Field(default_factory=Limits)

    @field_validator("agents")
    @classmethod
    def _inherit(cls, agents: tuple[Agent, ...], info: ValidationInfo) -> tuple[Agent, ...]:
        return tuple(_merged(info.data.get("defaults"), agent) for agent in agents)

    @model_validator(mode="after")
    def _agents_fit_together(self) -> Self:
        for name, provider in self.providers.items():
            if name not in PRESETS and not provider.base_url:
                raise Invalid(Reason("add `base_url`", "请添加 `base_url`"), "providers", name)
        taken: dict[str, str] = {}
        for index, agent in enumerate(self.agents):
            for key, name in self._names_of(agent):
                if taken.setdefault(name.casefold(), f"agents[{index}]") != f"agents[{index}]":
                    message = Reason(
                        f"`{name}` already names {taken[name.casefold()]}; choose another",
                        f"`{name}` 已被 {taken[name.casefold()]} 使用，请换一个",
                    )
                    raise Invalid(message, "agents", index, key)
            self._check_references(agent, index)
        if len(marked := [i for i, agent in enumerate(self.agents) if agent.default]) > 1:
            raise Invalid(
                Reason("only one agent can be the default", "只能有一位默认成员"),
                "agents",
                marked[1],
                "default",
            )
        return self

    def _check_references(self, agent: Agent, index: int) -> None:
        def place(key: str) -> tuple[str | int, ...]:
            inherited = getattr(agent, key) is getattr(self.defaults, key)
            return ("defaults", key) if inherited else ("agents", index, key)

        if agent.model is None:
            message = Reason(
                "has no model. Add `model: provider/model` here or under `defaults`.",
                "没有模型。请在这里或 `defaults` 下添加 `model: provider/model`。",
            )
            raise Invalid(message, "agents", index)
        self.require_provider(agent.model, *place("model"))
        for model in agent.fallbacks:
            self.require_provider(model, *place("fallbacks"))
        for teammate in set(agent.talks_to) - {"*"}:
            self.require_agent(teammate, *place("talks_to"))
        if agent.fallback_agent:
            self.require_agent(agent.fallback_agent, *place("fallback_agent"))
        for name in agent.repos.keys() - self.repos.keys():
            hint = nearest(name, self.repos)
            message = Reason(
                f"no repository is called `{name}`; add it under the top-level `repos`. {hint}",
                f"没有名为 `{name}` 的仓库，请把它加到顶层的 `repos` 下。{hint.zh}",
            )
            raise Invalid(message, *place("repos"), name)

    def require_agent(self, agent: str, *at: str | int) -> None:
        if agent not in self.by_id:
            raise Invalid(
                Reason(
                    f"no agent has the id `{agent}`. {nearest(agent, self.by_id)}",
                    f"没有 id 为 `{agent}` 的成员。{nearest(agent, self.by_id).zh}",
                ),
                *at,
            )

    def require_provider(self, model: str, *at: str | int) -> None:
        provider, known = model.partition("/")[0], [*self.providers, *PRESETS, SCRIPT]
        if provider not in known:
            hint = nearest(provider, known)
            raise Invalid(
                Reason(
                    f"unknown provider `{provider}`; add it under `providers`. {hint}",
                    f"未知的服务商 `{provider}`，请把它加到 `providers` 下。{hint.zh}",
                ),
                *at,
            )

    @staticmethod
    def _names_of(agent: Agent) -> Iterator[tuple[str, str]]:
        yield from (("id", agent.id), ("name", agent.label))
        yield from (("aliases", alias) for alias in agent.aliases)

    @cached_property
    def by_id(self) -> dict[str, Agent]:
        return {agent.id: agent for agent in self.agents}

    @property
    def sandbox_users(self) -> tuple[Agent, ...]:
        """Everyone in whose name a sandbox may be started."""
        return self.agents

    @cached_property
    def ids_by_name(self) -> dict[str, str]:
        return {name: agent.id for agent in self.agents for _, name in self._names_of(agent)}

    @cached_property
    def default_agent(self) -> Agent:
        return next((agent for agent in self.agents if agent.default), self.agents[0])

    @cached_property
    def teammates(self) -> dict[str, tuple[str, ...]]:
        """Whom each agent may set to work."""
        return {
            agent.id: tuple(other for other in self.by_id if other != agent.id)
            if "*" in agent.talks_to
            else agent.talks_to
            for agent in self.agents
        }

    def label_of(self, agent: str) -> str:
        return self.by_id[agent].label if agent in self.by_id else agent
