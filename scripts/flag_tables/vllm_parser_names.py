#!/usr/bin/env python3
"""Prints `tool_parsers` and `reasoning_parsers` for contracts/runtimes/vllm.toml.

vLLM looks these names up after it has parsed its flags, and a plugin may add to them, so they are
not choices in the table of flags.
"""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterator
from pathlib import Path

from vllm_flags import RELEASES, sources


def registered(source: Path, kind: str) -> Iterator[str]:
    """Later releases list the names in one table, and earlier ones decorate each class."""
    for node in ast.walk(ast.parse(source.read_text())):
        match node:
            case ast.Assign([ast.Name(name)], ast.Dict() as table):
                if name == f"_{kind.upper()}_PARSERS_TO_REGISTER":
                    yield from ast.literal_eval(table)
            case ast.Call(ast.Attribute(ast.Name(manager), "register_module"), [first, *_]):
                if manager == f"{kind.title()}ParserManager":
                    names = ast.literal_eval(first)
                    yield from [names] if isinstance(names, str) else names


def definition(kind: str) -> str:
    minors: dict[str, set[int]] = {}
    for release in RELEASES:
        for source in sources(release).glob(f"vllm/**/{kind}*/*.py"):
            for name in registered(source, kind):
                minors.setdefault(name, set()).add(int(release.split(".")[1]))
    for name, having in minors.items():
        if len(having) <= max(having) - min(having):
            raise SystemExit(f"{name} comes and goes: {sorted(having)}")
    spans = (f'"{name}":[{min(minors[name])},{max(minors[name])}]' for name in sorted(minors))
    text = textwrap.fill("{" + ", ".join(spans) + "}", 100, break_on_hyphens=False)
    spaced = text.replace(":[", ": [").replace("\n", "\n   ")
    return f'{kind}_parsers = """\n  {spaced}"""'


if __name__ == "__main__":
    print(definition("tool"), definition("reasoning"), sep="\n")
