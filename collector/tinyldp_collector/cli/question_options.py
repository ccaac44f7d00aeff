"""The options that `estimate` and `compare` share."""

from typing import Annotated, Any

import typer

from tinyldp_collector.cli.options import time_option


def _option(name: str, metavar: str, description: str) -> Any:
    return typer.Option(name, metavar=metavar, help=description)


ValueOption = Annotated[
    str | None, _option("--value", "TEXT", "Only this row; for a text metric, any string's share.")
]
GroupOption = Annotated[
    str | None, _option("--group", "NAME", "Only this group of a split metric.")
]
VersusOption = Annotated[
    str | None, _option("--versus", "NAME", "Subtract this group from the one in `--group`.")
]
VersusSinceOption = Annotated[
    int | None, time_option("--versus-since", "Subtract the time range that starts here.")
]
VersusUntilOption = Annotated[
    int | None, time_option("--versus-until", "Subtract the time range that ends here.")
]
RoundOption = Annotated[int | None, _option("--round", "N", "Only this round of a vector.")]
FleetOption = Annotated[
    str | None, _option("--fleet", "NAME", "The fleet, if several have this metric.")
]
VersionOption = Annotated[
    str | None, _option("--version", "FINGERPRINT", "Only this version of the metric.")
]
TopOption = Annotated[
    int | None,
    typer.Option(
        "--top",
        metavar="N",
        min=0,
        help="Rows in a table, for each group or period; 0 shows all. JSON and CSV list all.",
    ),
]
