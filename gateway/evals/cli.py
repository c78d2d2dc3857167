"""`eval`."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from crewgate.errors import InputError
from gateway.cli.common import Dir, Json, plain, print_json

commands = typer.Typer()

_USD, _TOKENS = 2.0, 1_000_000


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
    every = read_cases(file or team.folder.path / CASES_NAME, team.config)
    if not (cases := [case for case in every if only.casefold() in case.title.casefold()]):
        raise InputError(f"No case has `{only}` in its name.")
    cap = Cap(_USD * team.config.currency.per_usd if max_cost is None else max_cost, max_tokens)
    report = Report(team.config, cap)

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
