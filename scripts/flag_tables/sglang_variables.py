#!/usr/bin/env python3
"""Writes contracts/runtimes/sglang/variables.toml from the wheel of each release."""

from __future__ import annotations

import ast
import re
import textwrap
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from sglang_parser import LATEST, source_of

CONTRACT = Path(__file__).resolve().parents[2] / "contracts/runtimes/sglang"
WRITTEN = CONTRACT / "variables.toml"
# Only the kernels and the Rust extensions name these.
COMPILED = """
    SGLANG_CUSTOM_ALLREDUCE_ALGO SGLANG_DEBUG_C128_ONLINE_GUARD SGLANG_DEBUG_C128_ONLINE_NO_H2D
    SGLANG_DEBUG_C128_ONLINE_SYNC_H2D SGLANG_DETOKENIZER_BYTE_TABLES SGLANG_JIT_LOG_LEVEL
    SGLANG_MM_RS_MAX_REQUEST_MB SGLANG_MM_RS_THREADS SGLANG_OPT_FUSED_MOE_ACTIVATION_QUANT_FUSE
    SGLANG_OPT_FUSED_MOE_ACTIVATION_VEC SGLANG_RUST_REQUEST_LOG_FULL_BUFFER SGLANG_TONIC_PAYLOAD"""


def environ_of(release: str) -> str:
    path = source_of(release) / "sglang/srt/environ.py"
    return path.read_text() if path.exists() else ""


def registered(release: str) -> dict[str, str]:
    """The kind of each variable in the class `Envs`, such as `Bool`."""
    return dict(re.findall(r"(?m)^    (\w+) = Env([A-Z][a-z]*)", environ_of(release)))


def named_in(release: str) -> set[str]:
    """Some are read outside `Envs`, so any string that is such a name counts."""
    quoted = re.compile(rb"""["'](SGL(?:ANG)?_[A-Z0-9_]+)["']""")
    files = source_of(release).rglob("*.py")
    names = {name.decode() for path in files for name in quoted.findall(path.read_bytes())}
    return names | set(registered(release))


@cache
def contract_parts() -> list[dict[str, dict[str, list[str]]]]:
    parts = [tomllib.loads(path.read_text()) for path in CONTRACT.glob("*.toml") if path != WRITTEN]
    return [
        {
            "inert": part.get("inert", {}),
            "modelled": {
                name: flag.get("aliases", []) for name, flag in part.get("flags", {}).items()
            },
        }
        for part in parts
    ]


def is_in_contract(variable: str, kind: str) -> bool:
    """`kind` is "inert" or "modelled"."""
    lists = (names for part in contract_parts() for names in part[kind].values())
    return any(fnmatchcase(variable, pattern) for names in lists for pattern in names)


def refused_in(release: str, named: set[str]) -> set[str]:
    """Any `SGL_` spelling of a registered variable is refused. These are the likely ones."""
    (removed,) = (
        node.value
        for node in ast.parse(environ_of(release)).body
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == "REMOVED_ENVS"
    )
    assert removed is not None
    old_names = {name.replace("SGLANG_", "SGL_", 1) for name in registered(release)}
    return set(ast.literal_eval(removed)) | {
        name for name in named & old_names if name[:4] == "SGL_"
    }


def listed(names: Iterable[str]) -> str:
    text = ", ".join(f'"{name}"' for name in sorted(names))
    return f"[\n{textwrap.indent(textwrap.fill(text, 118), '  ')}]"


def main() -> None:
    last = {
        name: release
        for release, post in LATEST.items()
        for name in set().union(*map(named_in, {release, post}))
    }
    newest = list(LATEST)[-1]
    last |= dict.fromkeys(COMPILED.split(), newest)
    refused = refused_in(newest, set(last))
    lines = [
        "# Written by scripts/flag_tables/sglang_variables.py. Do not edit.",
        "format = 1",
        "\n[command_line.variables]",
    ]
    for release in LATEST:
        if names := [name for name in last if last[name] == release and name[:7] == "SGLANG_"]:
            lines.append(f'"{release}" = {listed(names)}')
    lines += [
        "\n[[versions]]",
        'since = "1.0"',
        f"flags.removed-variable.aliases = {listed(refused)}",
    ]
    WRITTEN.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
