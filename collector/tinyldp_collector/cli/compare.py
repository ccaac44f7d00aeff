"""`tinyldp compare`."""

from typing import Annotated

import typer

from tinyldp.errors import InputError
from tinyldp_collector.cli import estimate, options
from tinyldp_collector.cli import question_options as asking
from tinyldp_collector.cli.output import Format


def command(
    metric: options.MetricArgument,
    store: options.StoreOption,
    group: Annotated[str | None, typer.Argument(metavar="[GROUP]", help="A group.")] = None,
    versus: Annotated[
        str | None, typer.Argument(metavar="[VERSUS]", help="The group to subtract from it.")
    ] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    versus_since: asking.VersusSinceOption = None,
    versus_until: asking.VersusUntilOption = None,
    value: asking.ValueOption = None,
    round: asking.RoundOption = None,
    fleet: asking.FleetOption = None,
    version: asking.VersionOption = None,
    top: asking.TopOption = None,
    output_format: options.FormatOption = Format.TABLE,
) -> None:
    """Estimate the difference between two groups or two time ranges.

    The intervals include sampling variance. This is short for `estimate` with a `--versus` option.
    """
    if (versus, versus_since, versus_until) == (None, None, None):
        raise InputError("name two groups, or another time range with --versus-since")
    estimate.command(
        metric,
        store,
        since,
        until,
        value=value,
        group=group,
        versus=versus,
        versus_since=versus_since,
        versus_until=versus_until,
        round=round,
        fleet=fleet,
        version=version,
        top=top,
        output_format=output_format,
    )
