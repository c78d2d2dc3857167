"""`connect`."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.common import Dir, plain

if TYPE_CHECKING:
    from channels.protocol import Finding
    from gateway.setup.bots import NewBot
    from gateway.setup.repo_proposal import Proposal
    from gateway.team.folder import Folder

commands = typer.Typer()
connect = typer.Typer(help="Add a model, a bot or a repository to the team.", no_args_is_help=True)
commands.add_typer(connect, name="connect")

Agents = Annotated[
    list[str] | None, typer.Option("--agent", help="Give this agent a bot of its own; repeatable.")
]
Account = Annotated[
    str, typer.Option(help="Its name under `channels`. Default: main, or the agent.")
]
Replace = Annotated[bool, typer.Option("--replace", help="Give an account new credentials.")]
RepoToken = Annotated[
    str,
    typer.Option(help="The repository's. `-` asks for it. Default on github.com: GITHUB_TOKEN."),
]
BaseUrl = Annotated[str, typer.Option(help="The API's origin, if it is not the usual one.")]

_PAIR = "Write to the bot, then run `crewgate pair approve CODE --admin` with the code it sends."
_NEXT = "Run `crewgate serve`; a running gateway picks the bot up by itself."


@connect.command()
def model(
    provider: Annotated[
        str, typer.Argument(help="Such as deepseek, or a name for --base-url.")
    ] = "",
    name: Annotated[str, typer.Option(help="The model. Default: the provider's usual one.")] = "",
    base_url: Annotated[str, typer.Option(help="The address of a compatible server.")] = "",
    api: Annotated[str, typer.Option(help="openai, openai-responses or anthropic.")] = "",
    key: Annotated[str, typer.Option(help="`-` asks for it. Default: the one that is set.")] = "",
    directory: Dir = None,
) -> None:
    """Try a model with one short question, and make it the team's default."""
    import asyncio

    from gateway.setup.model import ModelChoice, connect_model

    key = _ask_secret("The provider's key") if key == "-" else key
    choice = ModelChoice(provider, _origin(base_url), api, name, key)
    folder = _team_folder(directory)
    for remark in asyncio.run(connect_model(folder, choice)):
        typer.echo(plain(str(remark)))


@connect.command()
def feishu(
    agents: Agents = None,
    account: Account = "",
    name: Annotated[str, typer.Option(help="Your name in `people`.")] = "",
    app_id: Annotated[str, typer.Option(help="Use this app, and ask for its secret.")] = "",
    lark: Annotated[bool, typer.Option("--lark", help="Lark, the international edition.")] = False,
    base_url: BaseUrl = "",
    replace: Replace = False,
    directory: Dir = None,
) -> None:
    """Create a Feishu or Lark app by QR code. Whoever scans it becomes an admin."""
    import asyncio

    from channels.feishu import FEISHU, LARK
    from gateway.setup.feishu import App, add_app, register

    wanted = _origin(base_url) or (LARK if lark else "")
    folder, bots = _plan(directory, "feishu", agents, account, replace, "--app-id" * bool(app_id))
    for bot in bots:
        origin = wanted or bot.kept.get("base_url", FEISHU)
        if app_id:
            app = App(app_id.strip(), _ask_secret(f"App secret of {app_id}"), origin)
        else:
            app = asyncio.run(register(bot, origin, typer.echo))
        _report(folder, bot, asyncio.run(add_app(folder, bot, app, name)))
    typer.echo(_NEXT)
    typer.echo("Write to the bot, or add it to a group." if app.scanner else _PAIR)


@connect.command()
def telegram(
    token: Annotated[str, typer.Argument(help="From @BotFather. Default: ask for it.")] = "",
    token_option: Annotated[str, typer.Option("--token", hidden=True)] = "",
    agents: Agents = None,
    account: Account = "",
    base_url: BaseUrl = "",
    replace: Replace = False,
    directory: Dir = None,
) -> None:
    """Add a Telegram bot. Get its token by sending /newbot to @BotFather."""
    import asyncio

    from gateway.setup.telegram import add_bot

    origin, token = _origin(base_url), (token or token_option).strip()
    folder, bots = _plan(directory, "telegram", agents, account, replace, "A token" * bool(token))
    for bot in bots:
        secret = token or _ask_secret(f"Send /newbot to @BotFather. The token for {bot.name}")
        _report(folder, bot, asyncio.run(add_bot(folder, bot, secret, origin)))
    typer.echo(f"{_NEXT}\n{_PAIR}")


@connect.command()
def repo(
    url: Annotated[str, typer.Argument(help="Any git URL, or a path.")],
    agents: Annotated[
        list[str] | None,
        typer.Option("--agent", help="Let this agent change it and run commands; repeatable."),
    ] = None,
    name: Annotated[str, typer.Option(help="Its name under `repos`. Default: the URL's end.")] = "",
    token: RepoToken = "",
    forge: Annotated[str, typer.Option(help="github, gitea or none. Default: find out.")] = "",
    base_url: BaseUrl = "",
    replace: Annotated[bool, typer.Option("--replace", help="Renew an existing entry.")] = False,
    directory: Dir = None,
) -> None:
    """Add a git repository. Checks access, and proposes `setup` and `check` from its files."""
    from crewgate.errors import InputError
    from gateway.setup.repo_proposal import add_repository
    from gateway.team.loading import load_agents

    origin, folder = _origin(base_url), _team_folder(directory)
    config = load_agents(folder).config
    if unknown := [each for each in agents or () if each not in config.by_id]:
        raise InputError(
            f"No agent has the id `{unknown[0]}`. There are: {', '.join(config.by_id)}."
        )
    found, token = look_at_repository(
        folder, url, token, name=name, forge=forge, base_url=origin, known=config.repos
    )
    if found.name in config.repos and not replace:
        raise InputError(f"repos.{found.name} exists. Give another --name, or --replace.")
    added = add_repository(folder, found, token, agents or ()).repos[found.name]
    shown = found.as_config() | {"forge": added.forge, "setup": added.setup, "check": added.check}
    lines = [
        f"Added repos.{found.name} to {folder.config_file}. Its base is {added.base or found.base}.",
        *(f"  {key}: {value}" for key, value in shown.items() if value),
        *(f"  FIX {each}" for each in found.warnings),
    ]
    if added.forge == "none" and not forge:
        lines.append("No forge was found, so branches are only pushed. Name one with --forge.")
    if found.hosts:
        lines.append(
            f"Its files name these hosts, for `sandbox.network`: {', '.join(found.hosts)}."
        )
    if not (agents or any(found.name in each.repos for each in config.agents)):
        lines.append("No agent may use it yet: run this again with `--replace --agent ID`.")
    for line in (
        *lines,
        "Look `setup` and `check` over, then try them: `crewgate check --online`.",
    ):
        typer.echo(plain(line))


def look_at_repository(
    folder: "Folder", url: str, token: str, **options: Any
) -> tuple["Proposal", str]:
    """With the token as `--token` gave it. Returns that too, for the caller to store."""
    from crewgate.errors import CrewgateError, InputError
    from gateway.cli.stopping import run_until_stopped
    from gateway.setup.repo_proposal import propose
    from gateway.team.editing import typed_secret

    token = _ask_secret("The repository's token") if token == "-" else token
    token = token and typed_secret(token)
    try:
        return run_until_stopped(propose(url, folder.variables(), token=token, **options)), token
    except CrewgateError as error:
        if token or isinstance(error, InputError) or not url.startswith("http"):
            raise
        raise InputError(f"{error}\nIf it is private, add `--token -`.") from None


def _team_folder(directory: Path | None) -> "Folder":
    from gateway.team.folder import Folder
    from gateway.team.starter import write_team

    folder = Folder.find(directory)
    if not folder.config_file.exists():
        typer.echo(write_team(folder))
    return folder


def _plan(
    directory: Path | None,
    channel: str,
    agents: list[str] | None,
    account: str,
    replace: bool,
    for_one_bot: str,
) -> tuple["Folder", list["NewBot"]]:
    from crewgate.errors import InputError
    from gateway.setup.bots import plan_bots

    if for_one_bot and len(agents or ()) > 1:
        raise InputError(f"{for_one_bot} is for one bot; give one --agent at a time.")
    folder = _team_folder(directory)
    return folder, plan_bots(folder, channel, agents or (), account, replace)


def _origin(url: str) -> str:
    if url and not re.fullmatch(r"https?://[^/\s]\S*", url):
        raise typer.BadParameter("write it as https://HOST", param_hint="--base-url")
    return url.rstrip("/")


def _ask_secret(what: str) -> str:
    given = typer.prompt(what, hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not (secret := str(given).strip()):
        raise typer.BadParameter(f"nothing was given for: {what}")
    return secret


def _report(folder: "Folder", bot: "NewBot", findings: Iterable["Finding"]) -> None:
    typer.echo(f"Added channels.{bot.channel}.{bot.account}; its secret is in {folder.env_file}.")
    for finding in findings:
        typer.echo(f"  {'ok ' if finding.ok else 'FIX'} {plain(finding.text)}")
