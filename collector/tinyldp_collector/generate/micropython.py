"""Writes a plan as Python, beside a copy of the client that needs no other package."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

import tinyldp
from tinyldp.errors import InputError
from tinyldp.labels import pack
from tinyldp.metric import Metric
from tinyldp.plan import Plan
from tinyldp_collector.generate.slim import slim

PACKAGE = Path(tinyldp.__file__).parent
_FOR_BARE_CPYTHON = ("__init__", "credentials", "stream", "system")
_LONGEST_INLINE_LABELS = 1024  # bytes; a longer list is read from a file, and takes no RAM
_LABEL_LISTS = {"values": "label_index", "by": "group_index"}
_NOTICE = '"""Written by `tinyldp generate`. To change it, edit the plan and generate it again."""'
_CLIENT_NOTICE = "# From tinyldp (MIT licence), without the comments of its source."


def board_modules() -> list[str]:
    """Every module that a board may import, as a path within the package."""
    paths = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
    return sorted(path.as_posix() for path in paths if path.parts[0] != "cpython")


def write(plan: Plan, directory: Path, frozen: bool = False) -> list[Path]:
    """Write the plan, any long label lists and the client, and return their paths."""
    package = _copy_client(directory)
    label_files: dict[str, bytes] = {}
    lines = list(_plan_lines(plan, None if frozen else label_files))
    imports = ["from tinyldp.metric import Metric", "from tinyldp.plan import Budget, Plan"]
    if label_files:
        imports.append("from tinyldp.stored_labels import StoredLabels")
    # All that a stranger may have written goes through ascii(), and so stays a literal.
    source = "\n".join([_NOTICE, "", *imports, "", *lines, ""]).encode("ascii")
    written = {"tinyldp_plan.py": source, **label_files}
    for name, content in written.items():
        (directory / name).write_bytes(content)
    return [*(directory / name for name in written), package]


def _copy_client(directory: Path) -> Path:
    package = directory / "tinyldp"
    if (package / "cpython" / "plan_file.py").exists():
        raise InputError(f"{package} is a whole tinyldp package; write to another directory")
    for name in [*board_modules(), *(f"cpython/{name}.py" for name in _FOR_BARE_CPYTHON)]:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        source = slim((PACKAGE / name).read_text("utf-8"), _imported(name))
        (package / name).write_text(f"{_CLIENT_NOTICE}\n{source}", "utf-8", newline="\n")
    return package


def _imported(name: str) -> ModuleType:
    dotted = name.removesuffix(".py").removesuffix("__init__").strip("/").replace("/", ".")
    return import_module(f"tinyldp.{dotted}".rstrip("."))


def _plan_lines(plan: Plan, label_files: dict[str, bytes] | None) -> Iterator[str]:
    """The module's body. Long label lists are added to `label_files`, if there is one."""
    budget = ", ".join(f"{name}={cap}" for name, cap in vars(plan.budget).items())
    stored: list[str] = []
    yield "PLAN = Plan("
    yield f"    fleet={plan.fleet!a},"
    yield f"    period={plan.period},"
    yield f"    max_delay={plan.max_delay},"
    yield f"    budget=Budget({budget}),"
    yield "    metrics=["
    for metric in plan.metrics.values():
        yield "        Metric("
        yield "            {"
        for key, value in metric.definition.items():
            literal = pack(value) if key in _LABEL_LISTS else value
            too_long = key in _LABEL_LISTS and len(literal) > _LONGEST_INLINE_LABELS
            if too_long and label_files is not None:
                stored.append(_store_labels(metric, key, label_files))
            else:
                yield f"                {key!a}: {literal!a},"
        yield "            },"
        yield f"            0x{metric.fingerprint:08X},"
        yield "        ),"
    yield "    ],"
    yield ")"
    yield from stored


def _store_labels(metric: Metric, key: str, label_files: dict[str, bytes]) -> str:
    # Named by fingerprint, so that a list left by an older plan is never read by mistake.
    name = f"tinyldp_{metric.fingerprint:08x}_{key}.labels"
    labels = metric.definition[key]
    label_files[name] = pack(labels)
    index = f"StoredLabels(__file__, {name!a}, {len(label_files[name])}, {len(labels)})"
    return f"PLAN.metrics[{metric.name!a}].{_LABEL_LISTS[key]} = {index}"
