"""What the scripts in this folder share: the rows of a table of flags, and writing it.

docs/contracts.md describes the file.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

TABLES = Path(__file__).resolve().parents[2] / "contracts/flags"


@dataclass(frozen=True)
class Row:
    """One flag of one release, or with `key` one key that only its file of settings has."""

    names: tuple[str, ...] = ()
    negations: tuple[str, ...] = ()
    variable: str = ""
    key: str = ""
    count: int | str = 1  # of values: a number, "?", "*" or "+"
    type: str = ""  # any text if empty
    choices: tuple[str, ...] = ()
    refusal: str = ""  # why the parser refuses a flag that it still knows

    def fields(self) -> dict[str, Any]:
        default = asdict(Row())
        return {name: value for name, value in asdict(self).items() if value != default[name]}


def argparse_row(action: argparse.Action, type_name: Callable[[argparse.Action], str]) -> Row:
    names = tuple(action.option_strings)
    negations: tuple[str, ...] = ()
    if isinstance(action, argparse.BooleanOptionalAction):
        negations = tuple(name for name in names if "--" + name.removeprefix("--no-") in names)
        names = tuple(name for name in names if name not in negations)
    if action.nargs == 0:
        return Row(names, negations, count=0)
    choices = tuple(sorted({str(choice) for choice in action.choices or ()}))
    count = 1 if action.nargs is None else action.nargs
    return Row(names, count=count, type=type_name(action), choices=choices)


def inline(value: object) -> str:
    if isinstance(value, Mapping):
        members = (f"{key} = {inline(member)}" for key, member in value.items())
        return "{ " + ", ".join(members) + " }"
    if isinstance(value, str) and "\\" in value and "'" not in value:
        return f"'{value}'"
    return json.dumps(value)


def spans(rows_by_release: Mapping[str, Iterable[Row]]) -> list[dict[str, Any]]:
    """A row for each run of releases in which a flag stays the same."""
    releases = list(rows_by_release)
    releases_of: dict[Row, list[str]] = {}
    for release, rows in rows_by_release.items():
        for row in set(rows):
            releases_of.setdefault(row, []).append(release)
    found = []
    for row, having in releases_of.items():
        for present, group in groupby(releases, set(having).__contains__):
            run = list(group)
            if not present:
                continue
            fields = row.fields()
            if run[0] != releases[0]:
                fields["since"] = run[0]
            if run[-1] != releases[-1]:
                fields["until"] = run[-1]
            found.append(((row.key, row.names, releases.index(run[0]), repr(row)), fields))
    return [fields for _, fields in sorted(found, key=lambda item: item[0])]


def write_table(
    runtime: str,
    script: str,
    parser: Mapping[str, object],
    types: Mapping[str, Mapping[str, object]],
    rows_by_release: Mapping[str, Sequence[Row]],
) -> None:
    """`rows_by_release` starts with the oldest."""
    used = {row.type for rows in rows_by_release.values() for row in rows} - {""}
    lines = [
        f"# Written by scripts/flag_tables/{Path(script).name}. Do not edit.",
        "format = 1",
        f"flags_of = {inline(runtime)}",
        f"releases = {inline(list(rows_by_release))}",
        f"parser = {inline(parser)}",
        *(f"types.{name} = {inline(types[name])}" for name in sorted(used)),
        "flags = [",
        *(f"  {inline(fields)}," for fields in spans(rows_by_release)),
        "]",
    ]
    (TABLES / f"{runtime}.toml").write_text("\n".join(lines) + "\n")
