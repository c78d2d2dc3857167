"""The steps of set-up, as operations. Each imports what it needs, since most teams never call it."""

import asyncio
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, SecretStr

from channels.protocol import Finding
from crewgate.errors import InputError, NotFoundError
from crewgate.phrases import Language, Phrase, Reason
from crewgate.schema import Url
from crewgate.text import first_free
from gateway.editing.editor import Editor, TheEditor
from gateway.setup.bots import NewBot, plan_bots
from gateway.setup.capability import Setup
from gateway.web.api import Body
from gateway.web.dependencies import provided

if TYPE_CHECKING:
    from gateway.setup.scan import Scan
    from gateway.team.starter import TeamRepository

router = APIRouter(prefix="/api/v1/setup", tags=["setup"])

TheSetup = Annotated[Setup, provided(Setup)]
_PATIENCE = 20.0
_NO_SCAN = Reason("This QR code has been replaced. Start again.", "二维码已被替换，请重新开始。")
_BOTH_PRICES = Reason("Give both prices, or neither.", "两个价格请都填写，或都不填。")
_BOT_ADDED = Phrase("Added the bot {name}.", "已添加机器人 {name}。")
_PAIR = Reason(
    "Write to the bot. Your name then appears under Waiting: admit yourself as an admin.",
    "请给机器人发一条消息。你的名字会出现在“待办”中，把自己设为管理员即可。",
)
_REPO_ADDED = Phrase("Added the repository {name}.", "已添加仓库 {name}。")
_REPO_EXISTS = Phrase(
    "The team has a repository called `{name}` already.", "团队中已有名为 `{name}` 的仓库。"
)


class Remark(BaseModel):
    ok: bool = Field(description="False: it was saved, but this needs your attention.")
    text: str


class Outcome(BaseModel):
    remarks: list[Remark]


class Step(Body):
    language: Language = Field("en", description="Of the remarks, and of a template.")


class ModelStep(Step):
    provider: str = Field("", description="A well-known provider, or a name for `base_url`.")
    base_url: str = ""
    api: Literal["", "openai", "openai-responses", "anthropic"] = ""
    model: str = Field("", description="Default: the provider's usual one, or its only one.")
    key: SecretStr = SecretStr("")
    input_price: float | None = Field(None, ge=0, description="Per million tokens.")
    output_price: float | None = Field(None, ge=0)


class BotStep(Step):
    agent: str = Field("", description="Gives this agent a bot of its own.")
    base_url: Url | None = Field(None, description="The API's origin, if not the usual one.")


class TelegramStep(BotStep):
    token: SecretStr = SecretStr("")


class QrCode(BaseModel):
    id: str
    url: str = Field(description="What the code holds. It can also be opened.")


class RepositoryStep(Step):
    url: str = ""
    token: SecretStr = Field(SecretStr(""), description="No stored token is ever used.")
    agents: list[str] | None = Field(None, description="May change it and run commands.")


class TemplateStep(Step):
    template: str
    repo: str = Field("", description="For dev-team, one of `repos`. Default: a sample.")


def _outcome(step: Step, said: Iterable[Reason], findings: Iterable[Finding] = ()) -> Outcome:
    ours = [Remark(ok=True, text=each(step.language)) for each in said]
    return Outcome(
        remarks=[*ours, *(Remark(ok=each.ok, text=each.reason(step.language)) for each in findings)]
    )


@router.post("/model")
async def connect_a_model(step: ModelStep, editor: TheEditor) -> Outcome:
    """Ask the model one short question. If it answers, save the key and make it the default."""
    from gateway.setup.model import ModelChoice, connect_model

    price = None
    if step.input_price is not None and step.output_price is not None:
        price = {"input": step.input_price, "output": step.output_price}
    elif (step.input_price, step.output_price) != (None, None):
        raise InputError(_BOTH_PRICES)
    address, key = step.base_url.strip(), step.key.get_secret_value().strip()
    choice = ModelChoice(step.provider, address, step.api, step.model.strip(), key, price)
    async with editor.saving(
        "model.connect", step.provider or address.rpartition("@")[2], step.model
    ):
        said = await connect_model(editor.folder, choice)
    return _outcome(step, said)


def _new_bot(editor: Editor, channel: str, agent: str) -> NewBot:
    """Never in place of an account, whose other secrets would go to the new address."""
    taken = editor.team.config.channels.get(channel, {})
    account = first_free(agent or "main", "-", lambda name: name in taken)
    return plan_bots(editor.folder, channel, [agent] if agent else [], account, False)[0]


@router.post("/telegram")
async def connect_telegram(step: TelegramStep, editor: TheEditor) -> Outcome:
    """Try a bot's token. If Telegram takes it, add the bot and start it."""
    from gateway.setup.telegram import add_bot

    bot, token = _new_bot(editor, "telegram", step.agent), step.token.get_secret_value().strip()
    async with editor.saving("bot.connect", name := f"telegram.{bot.account}"):
        findings = await add_bot(editor.folder, bot, token, step.base_url or "")
    return _outcome(step, [_BOT_ADDED.reason(name=name), _PAIR], findings)


@router.post("/feishu")
async def start_feishu_scan(step: BotStep, editor: TheEditor, setup: TheSetup) -> QrCode:
    """Get a QR code that makes a Feishu or Lark app. Whoever scans it becomes an admin."""
    from channels.feishu import FEISHU
    from gateway.setup.feishu import App, add_app
    from gateway.setup.scan import Scan

    bot = _new_bot(editor, "feishu", step.agent)

    async def save(app: App) -> list[Finding]:
        async with editor.saving("bot.connect", name := f"feishu.{bot.account}"):
            findings = await add_app(editor.folder, bot, app, "")
        said = [Finding.of(True, _BOT_ADDED.reason(name=name)), *findings]
        return [Finding(each.ok, each.reason(step.language)) for each in said]

    earlier, setup.scan = setup.scan, (scan := Scan(bot, step.base_url or FEISHU, save))
    if earlier:
        await earlier.close()
    await scan.until_shown()
    return QrCode(id=scan.id, url=scan.url)


def _scan(setup: Setup, code: str) -> "Scan":
    if not (setup.scan and setup.scan.id == code):
        raise NotFoundError(_NO_SCAN)
    return setup.scan


@router.get("/feishu/{code}/picture", response_class=Response)
async def feishu_code(code: str, setup: TheSetup) -> Response:
    """The QR code, as SVG."""
    import segno

    symbol = segno.make(_scan(setup, code).url, error="l")
    symbol.save(picture := io.BytesIO(), kind="svg", light="white", omitsize=True)
    return Response(picture.getvalue(), media_type="image/svg+xml")


@router.get("/feishu/{code}")
async def feishu_outcome(
    code: str, setup: TheSetup, wait: Annotated[float, Query(ge=0, le=60)] = _PATIENCE
) -> Outcome:
    """Waits up to `wait` seconds for the scan. No remarks: nobody has scanned yet."""
    return _outcome(Step(), [], await _scan(setup, code).findings(wait) or ())


@router.post("/repository")
async def connect_repository(step: RepositoryStep, editor: TheEditor) -> Outcome:
    """Check access to a git repository, and add it with a proposed `setup` and `check`."""
    from gateway.chat.routes import find_agent
    from gateway.setup.repo_proposal import add_repository, propose
    from gateway.team.editing import typed_secret

    agents = [find_agent(editor.team, each) for each in step.agents or ()]
    token = typed_secret(typed) if (typed := step.token.get_secret_value()) else ""
    found = await propose(step.url, {}, token=token)
    if found.name in editor.team.config.repos:
        raise InputError(_REPO_EXISTS.reason(name=found.name))
    await editor.save(
        lambda: add_repository(editor.folder, found, token, agents),
        "repository.connect",
        found.name,
        found.url,
    )
    commands = {"setup": found.setup, "check": found.check}
    findings = [Finding(True, f"{key}: {each}") for key, each in commands.items() if each]
    findings += (Finding.of(False, each) for each in found.warnings)
    return _outcome(step, [_REPO_ADDED.reason(name=found.name)], findings)


async def _repository(editor: Editor, name: str) -> "TeamRepository":
    from agents.repos.remote import Remote
    from gateway.setup.repo_proposal import propose
    from gateway.team.starter import TeamRepository

    if not (repo := editor.team.config.repos.get(name)):
        raise NotFoundError(Reason(f"`repos` has no `{name}`.", f"`repos` 中没有 `{name}`。"))
    url = Remote(editor.folder.path, name, repo).url
    token = repo.token.get_secret_value() if repo.token else ""
    found = await propose(url, {}, name, token, forge=repo.forge, base_url=repo.base_url or "")
    typed = (await asyncio.to_thread(editor.typed_config))["repos"][name]
    return TeamRepository(name, typed, found.commands)


@router.post("/template")
async def use_template(step: TemplateStep, editor: TheEditor) -> Outcome:
    """Replace the agents, their caps and workflows. The model, bots, people and repositories stay."""
    from gateway.setup.template import apply_template

    repository = await _repository(editor, step.repo) if step.repo else None
    said = await editor.save(
        lambda: apply_template(
            editor.folder, editor.current.load, step.template, step.language, repository
        ),
        "template.apply",
        step.template,
    )
    return _outcome(step, said)
