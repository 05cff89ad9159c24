#!/usr/bin/env python3
"""Writes contracts/flags/llama-cpp.toml from common/arg.cpp of several builds of llama.cpp.

    llama_cpp_flags.py 9222=FOLDER 9445=FOLDER ... [--server 9222=PATH/llama-server]

Each FOLDER is a source tree. A build that has no source of its own may name the trees on either
side, with a comma between, and then takes what either takes. With --server, the names and
variables of a build must be exactly those in that program's help.

A flag's type is worked out from its handler. One that can throw in a way that is not described
here stops the script.
"""

from __future__ import annotations

import argparse
import re
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from flag_table import Row, write_table

TRUES = ["on", "enabled", "true", "1"]
FALSES = ["off", "disabled", "false", "0"]
AUTOS = ["auto", "-1"]
INT_LEAST, INT_MOST = -(2**31), 2**31 - 1

# std::stoi and its kin read the start of a word and ignore the rest.
WHOLE = r"\s*([+-]?\d+).*"
DECIMAL = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
REAL = rf"\s*({DECIMAL}).*"
NONZERO = r"\s*([+-]?0*[1-9]\d*).*"
CPU = r"0*(?:\d\d?|[1-4]\d\d|50\d|51[01])"
SHARE = r"\s*[+-]?\.?\d[^,/]*"


def whole(least: int = INT_LEAST, most: int = INT_MOST) -> dict[str, object]:
    about = "a whole number"
    return {"about": about, "kind": "number", "pattern": WHOLE, "least": least, "most": most}


def text(about: str, pattern: str) -> dict[str, object]:
    return {"about": about, "pattern": pattern}


def shares(most: int) -> dict[str, object]:
    pattern = rf"{SHARE}(?:[,/]+{SHARE}){{0,{most - 1}}}[,/]*"
    return text(f"up to {most} numbers, with commas between", pattern)


TYPES: dict[str, dict[str, object]] = {
    "switch": {"about": "on or off", "kind": "boolean", "trues": TRUES, "falses": FALSES},
    # The variable of a switch with no negation is off for any other word.
    "plain_switch": {"about": "on or off", "kind": "boolean", "trues": TRUES, "pattern": ".*"},
    "int": whole(),
    "long": {"about": "a whole number", "kind": "number", "pattern": WHOLE},
    "real": {"about": "a number", "kind": "number", "pattern": REAL, "words": ["inf", "nan"]},
    "finite": {"about": "a number", "kind": "number", "pattern": REAL},
    "positive": {"about": "a number above 0", "kind": "number", "pattern": REAL, "least": 1e-38},
    "fraction": {"about": "a number", "kind": "number", "pattern": REAL, "least": 0, "most": 1},
    "slots": whole() | {"about": "a whole number other than 0", "pattern": NONZERO},
    "seconds": whole(-1) | {"about": "a whole number other than 0", "pattern": NONZERO},
    "layers": whole() | {"about": "a whole number, auto or all", "words": ["auto", "all"]},
    "json": {"about": "JSON", "kind": "json"},
    "cpu_mask": text("a mask in hexadecimal", "(?:0x)?[0-9a-fA-F]*"),
    "cpu_range": text("a range of CPUs, such as 0-7", rf"(?:{CPU})?-(?:{CPU}(?:\D.*)?)?"),
    "bias": text(
        "a token and its bias, such as 15043+1", r"\s*[+-]?\d+\s*[+-]\s*[+-]?(?:\.?\d|inf).*"
    ),
    "hosts": text("an address", r".*[^\s,].*"),
    "placements": text("PATTERN=BUFFER, with commas between", "[^,=]*=[^,=]+(?:,[^,=]*=[^,=]+)*"),
    "scaled_files": text("FILE:SCALE, with commas between", r".*:\s*[+-]?\.?\d[^:]*"),
    "shares_15": shares(15),
    "shares_16": shares(16),
}

# The first of these that a handler holds gives its type.
SIGNS = {
    "parse_cpu_mask": "cpu_mask",
    "parse_cpu_range": "cpu_range",
    "logit_bias.push_back": "bias",
    "hostnames.empty()": "hosts",
    "parse_tensor_buffer_overrides": "placements",
    "FNAME:SCALE": "scaled_files",
    "split_arg.size() >= llama_max_devices()": "shares_15",
    "split_arg.size() > llama_max_devices()": "shares_16",
    "json::parse(value)": "json",
    "ui_config_json = value": "json",
    "invalid value for n_parallel": "slots",
    "value == 0 || value < -1": "seconds",
    'value == "all"': "layers",
    "penalty_repeat <= 0.0f": "positive",
    "std::isfinite": "finite",
    "share < 0.0f || share > 1.0f": "fraction",
}
# Handlers that refuse for what the machine has, or whose values the contract reads or declines.
UNTYPED = (
    "failed to open file",
    "fs_is_directory",
    "parse_device_list",
    "add_rpc_devices",
    "string_parse_kv_override",
    "speculative.synth_",
    "server_connect_code",
)
PRIORITIES = {"GGML_SCHED_PRIO_LOW": "-1", "GGML_SCHED_PRIO_REALTIME": "3"}


def quoted(source: str) -> list[str]:
    return re.findall(r'"([^"]*)"', source)


def section(source: str, start: str, end: str) -> str:
    return source.split(start, 1)[1].split(end, 1)[0]


def compared_words(source: str) -> list[str]:
    return re.findall(r'\b(?:value|format) == "([^"]*)"', source)


class Tree:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, name: str) -> str:
        return re.sub(r"(?m)^\s*//.*\n", "", (self.folder / name).read_text())

    def server_options(self) -> Iterator[str]:
        source = self.read("common/arg.cpp").split("void common_params_add_preset_options")[0]
        for option in source.split("add_opt(common_arg(")[1:]:
            examples = re.search(r"set_examples\((.*?)\)", option, re.DOTALL)
            if examples and not re.search("SERVER|COMMON|mmproj_examples", examples[1]):
                continue
            if not re.search(r"set_excludes\([^)]*SERVER", option):
                yield option

    def cache_types(self) -> list[str]:
        listed = section(self.read("common/arg.cpp"), "kv_cache_types = {", "}")
        ggml = self.read("ggml/src/ggml.c")
        return [
            quoted(section(ggml, f"[{name}] = {{", "}"))[0] for name in re.findall(r"\w+", listed)
        ]

    def choices(self, handler: str) -> list[str]:
        if "kv_cache_type_from_str" in handler:
            return self.cache_types()
        if "common_reasoning_format_from_name" in handler:
            chat = self.read("common/chat.cpp")
            return compared_words(section(chat, " common_reasoning_format_from_name(", "\n}"))
        if "throw" not in handler or any(sign in handler for sign in UNTYPED):
            return []
        if "is_truthy" in handler:
            return TRUES + FALSES + (AUTOS if "is_autoy" in handler else [])
        return compared_words(handler)

    def speculation_type(self) -> str:
        source = self.read("common/speculative.cpp")
        names = quoted(section(source, "common_speculative_type_from_name_map = {", "};"))
        one = f"(?:{'|'.join(names)})"
        own = text(f"any of {', '.join(names)}, with commas between", f"{one}(?:,{one})*")
        taken = [name for name in TYPES if name.startswith("speculation_")]
        name = next((name for name in taken if TYPES[name] == own), f"speculation_{len(taken) + 1}")
        TYPES[name] = own
        return name

    def type_name(self, parameter: str, handler: str) -> str:
        if "common_speculative_types_from_names" in handler:
            return self.speculation_type()
        for sign, name in SIGNS.items():
            if sign in handler:
                return name
        if any(sign in handler for sign in UNTYPED):
            return ""
        if parameter.startswith("int") and "throw" in handler:
            return bounded_type(handler)
        if "throw" in handler:
            raise ValueError(f"cannot tell what this handler refuses: {handler}")
        if parameter.startswith("int") or "std::stoi" in handler:
            return "int"
        return "long" if "std::stoul" in handler else "real" if "std::stof" in handler else ""

    def row(self, option: str) -> Row:
        lists = re.search(r"\{(.*?)\},\s*(?:\{(.*?)\},)?", option, re.DOTALL)
        function = re.search(r"\[&?\]\s*\((common_params.*?)\)\s*\{(.*)", option, re.DOTALL)
        if not lists or not function:
            raise ValueError(f"cannot read this option: {option}")
        variable = re.search(r'set_env\("(\w+)"\)', option)
        row = Row(
            tuple(quoted(lists[1])), tuple(quoted(lists[2] or "")), variable[1] if variable else ""
        )
        parameters = [part.strip() for part in function[1].split(",")[1:]]
        handler = function[2]
        if "arg_removed" in handler:
            successors = re.findall(r"--[\w*-]+", handler)
            return replace(row, count=len(parameters), refusal=f"use {' or '.join(successors)}")
        if not parameters or parameters[0].startswith("bool"):
            kind = "switch" if parameters else "plain_switch"
            return replace(row, count=0, type=kind if row.variable else "")
        if choices := self.choices(handler):
            return replace(row, choices=tuple(choices))
        return replace(row, count=len(parameters), type=self.type_name(parameters[0], handler))

    def rows(self) -> list[Row]:
        rows: dict[tuple[str, ...], Row] = {}
        for option in self.server_options():
            row = self.row(option)
            rows.setdefault(row.names, row)  # the server's --parallel comes before the others'
        return list(rows.values())


def bounded_type(handler: str) -> str:
    for name, value in PRIORITIES.items():
        handler = handler.replace(name, value)
    bounds = re.search(r"if \(\w+ < (-?\d+)(?: \|\| \w+ > (\d+))?\) \{\s*throw", handler)
    if not bounds or handler.count("throw") > 1:
        raise ValueError(f"cannot tell what this handler refuses: {handler}")
    name = f"int_from_{bounds[1].replace('-', 'minus_')}" + (
        f"_to_{bounds[2]}" if bounds[2] else ""
    )
    TYPES[name] = whole(int(bounds[1]), int(bounds[2] or INT_MOST))
    return name


def breadth(row: Row) -> tuple[int, int]:
    least = TYPES.get(row.type, {}).get("least", INT_LEAST)
    return len(row.choices), -least if isinstance(least, int) else 0


def either(earlier: list[Row], later: list[Row]) -> list[Row]:
    """The later rows, with the earlier ones that were removed or narrowed."""
    by_names = {row.names: row for row in earlier}
    names = {name for row in later for name in row.names}
    widest = [max(row, by_names.get(row.names, row), key=breadth) for row in later]
    return widest + [row for row in earlier if names.isdisjoint(row.names)]


def as_served(rows: list[Row], server: str) -> list[Row]:
    """The rows that the program's help lists, which must leave nothing in it out."""
    usage = subprocess.run([server, "--help"], capture_output=True, text=True, check=True).stdout
    heads = re.findall(r"(?m)^(?:--?\w[\w.-]*, +)*--?\w[\w.-]*", usage)
    listed = {name for head in heads for name in re.split(", +", head)}
    listed |= set(re.findall(r"\(env: (\w+)\)", usage))
    # Only a build without the RPC back end hides --rpc.
    kept = [row for row in rows if row.names[0] in listed | {"--rpc"}]
    ours = {name for row in kept for name in (*row.names, *row.negations, row.variable)}
    if differences := (ours ^ listed) - {"", "--rpc", "LLAMA_ARG_RPC"}:
        raise ValueError(f"{server} and the source differ in {sorted(differences)}")
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", metavar="BUILD=FOLDER[,FOLDER]")
    parser.add_argument("--server", action="append", default=[], metavar="BUILD=PROGRAM")
    arguments = parser.parse_args()
    sources = dict(source.split("=", 1) for source in arguments.sources)
    servers = dict(server.split("=", 1) for server in arguments.server)
    rows_by_build = {}
    for build in sorted(sources, key=int):
        rows: list[Row] = []
        for folder in sources[build].split(","):
            rows = either(rows, Tree(Path(folder)).rows())
        rows_by_build[build] = as_served(rows, servers[build]) if build in servers else rows
    syntax = {"underscores": True, "dashed_values": True}
    write_table("llama-cpp", __file__, syntax, TYPES, rows_by_build)


if __name__ == "__main__":
    main()
