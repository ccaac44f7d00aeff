"""`tinyldp estimate`."""

from typing import Annotated, Any

import typer

from tinyldp.errors import InputError
from tinyldp_collector.analysis.answers import open_store
from tinyldp_collector.cli import options
from tinyldp_collector.cli import question_options as asking
from tinyldp_collector.cli.estimate_output import print_estimate
from tinyldp_collector.cli.output import Format


def command(
    metric: options.MetricArgument,
    store: options.StoreOption,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    per_period: Annotated[
        bool, typer.Option("--per-period", help="Estimate each period as well.")
    ] = False,
    value: asking.ValueOption = None,
    group: asking.GroupOption = None,
    versus: asking.VersusOption = None,
    versus_since: asking.VersusSinceOption = None,
    versus_until: asking.VersusUntilOption = None,
    round: asking.RoundOption = None,
    fleet: asking.FleetOption = None,
    version: asking.VersionOption = None,
    top: asking.TopOption = None,
    output_format: options.FormatOption = Format.TABLE,
) -> None:
    """Estimate a metric, with 95% intervals.

    With `--versus`, `--versus-since` or `--versus-until`, estimate the difference between two
    groups or two time ranges instead.
    """
    question: dict[str, Any] = {"since": since, "until": until, "value": value, "group": group}
    question |= {"round": round, "fleet": fleet, "version": version}
    comparing = (versus, versus_since, versus_until) != (None, None, None)
    if comparing and per_period:
        raise InputError("--per-period cannot be combined with a comparison")
    with open_store(store) as answers:
        if comparing:
            question |= {"versus_since": versus_since, "versus_until": versus_until}
            found = answers.compare(metric, versus=versus, **question)
        else:
            found = answers.estimate(metric, per_period=per_period, **question)
    print_estimate(found, output_format, top)
