"""`eval`."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from crewgate.errors import InputError
from crewgate.phrases import Phrase
from gateway.cli.common import Dir, Json, plain, print_json

commands = typer.Typer()

_USD, _TOKENS = 2.0, 1_000_000
_NO_SUCH_CASE = Phrase("No case has `{text}` in its name.", "没有名称含 `{text}` 的用例。")
_NO_MODEL = Phrase(
    "This team has no model to try: it still answers from a script. Run `crewgate connect model` "
    "first. To try cases on the script itself, name their file.",
    "团队还没有可试的模型，仍在用脚本回复。请先运行 `crewgate connect model`。"
    "如果就是要在脚本上试运行，请写明用例文件。",
)


@commands.command("eval")
def evaluate(
    file: Annotated[
        Path | None, typer.Argument(help="The cases. Default: evals.yaml in the team folder.")
    ] = None,
    only: Annotated[
        str, typer.Option("--case", help="Only the cases whose name holds this text.")
    ] = "",
    max_cost: Annotated[
        float | None,
        typer.Option(min=0, help=f"For all cases, in the team's currency. Default: {_USD:g} USD."),
    ] = None,
    max_tokens: Annotated[int, typer.Option(min=1, help="For all cases.")] = _TOKENS,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Try the team's cases on its real models, in a scratch copy and under a cap."""
    import logging

    from gateway.app import load_team
    from gateway.cli.stopping import run_until_stopped
    from gateway.evals.cases import CASES_NAME, read_cases
    from gateway.evals.report import Report
    from gateway.evals.running import Cap, CaseResult, run_cases
    from gateway.observability.logs import set_up_logging
    from gateway.team.folder import Folder

    if max_cost is not None and not math.isfinite(max_cost):
        raise InputError("--max-cost: write an amount, such as 0.5")
    team = load_team(Folder.find(directory))
    language = team.config.language
    try:
        every = read_cases(file or team.folder.path / CASES_NAME, team.config)
    except InputError as error:
        raise InputError(error.reason(language)) from None
    if not (cases := [case for case in every if only.casefold() in case.title.casefold()]):
        raise InputError(_NO_SUCH_CASE(language, text=only))
    cap = Cap(_USD * team.config.currency.per_usd if max_cost is None else max_cost, max_tokens)
    report = Report(team.config, cap)
    if not file and report.scripts == report.models:  # a template's cases are written for a model
        raise InputError(_NO_MODEL(language))

    def show(lines: Iterable[str]) -> None:
        for line in () if as_json else lines:
            typer.echo(plain(line))

    results: list[CaseResult] = []

    async def run() -> None:
        async for result in run_cases(team, cases, cap):
            show(report.lines(result))
            results.append(result)

    set_up_logging(logging.ERROR)
    show(report.opening(len(cases)))
    try:
        run_until_stopped(run())
        code = int(any(result.outcome != "passed" for result in results))
    except typer.Exit as stop:
        results += (CaseResult(case.title, "stopped") for case in cases[len(results) :])
        code = stop.exit_code
    show(report.closing(results))
    if as_json:
        print_json(report.as_json(results))
    raise typer.Exit(code)
