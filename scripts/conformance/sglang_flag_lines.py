#!/usr/bin/env python3
"""Compares kvcontract with SGLang's own parser, on generated command lines.

Half of the lines are made of flags and values that the parser lists, and half have one mistake
put in. A line agrees if kvcontract reports a refused flag or value just when the parser refuses it.
"""

from __future__ import annotations

import argparse
import logging
import random
import shlex
import sys
from collections import Counter
from typing import NoReturn

from harness import ROOT, kvcontract

sys.path.insert(0, str(ROOT / "scripts/flag_tables"))
import sglang_parser

MODEL = ROOT / "fixtures/stacks/dense.json"
REFUSALS = {"unknown-flag", "flag-value", "dtype-flag", "dp-attention-flag"}
# These name files, or stop the parser by design.
LEFT_OUT = {"help", "config", "model_path"}
COMMON = [
    *("--tp-size", "--dp-size", "--context-length", "--max-total-tokens", "--page-size"),
    *("--mem-fraction-static", "--dtype", "--kv-cache-dtype", "--attention-backend", "--port"),
    *("--chunked-prefill-size", "--trust-remote-code", "--tool-call-parser", "--enable-metrics"),
]
SOUND = {
    "str": ["word"],
    "int": ["1", "2", "+2", "1_024"],
    "float": ["0.5", ".8", "1", "5e-1"],
    "human_readable_int": ["2048", "2k", "1.5k", "2Ki"],
    "_paged_experts_num_resident": ["auto", "4"],
    "_parse_strict_thinking": ["true", "False"],
    "nullable_str": ["None", "word"],
    "json_list_type": ["[1, 2]"],
}
ODD = ["", "2K", "1.5", "1.5Ki", "8k", "0x10", "1e3", "-1", "-x", "None", "true", "auto", "{a: 1}"]


def refuse(message: str) -> NoReturn:
    raise ValueError(message)


def sound_words(action: argparse.Action, draw: random.Random) -> list[str]:
    if action.choices:
        values = sorted(str(choice) for choice in action.choices)
    elif action.dest == "json_model_override_args":
        values = ["{}"]
    else:
        values = SOUND.get(getattr(action.type, "__name__", "str"), ["{}"])
    counts = {None: 1, 0: 0, "?": draw.randint(0, 1)}
    count = counts.get(action.nargs, draw.randint(1, 3))
    return [draw.choice(action.option_strings), *draw.choices(values, k=count)]


def mutated(words: list[str], draw: random.Random) -> list[str]:
    name, *values = words
    at = draw.randrange(3, len(name))
    return draw.choice(
        [
            [name[:at], *values],
            [name[:at] + name[at + 1 :], *values],
            ["--" + name[2:].replace("-", "_"), *values],
            [name[1:], *values],
            [name.upper(), *values],
            ["--no-" + name[2:], *values],
            [name],
            [f"{name}={draw.choice(values or ODD)}"],
            [name, draw.choice(ODD)],
            [name, draw.choice(ODD)],
            [name, *(value.upper() for value in values)],
        ]
    )


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--release", default="1.0.1")
    options.add_argument("--lines", type=int, default=1000)
    options.add_argument("--seed", type=int, default=1)
    asked = options.parse_args()
    sglang_parser.enter_environment()
    parser = sglang_parser.parser_of(sglang_parser.load(asked.release))
    parser.error = refuse  # type: ignore[method-assign]
    logging.disable()
    actions = [action for action in parser._actions if action.dest not in LEFT_OUT]
    common = [parser._option_string_actions[name] for name in COMMON]
    draw = random.Random(asked.seed)
    tally: Counter[str] = Counter()
    for index in range(asked.lines):
        chosen = draw.sample(common, 2) + draw.sample(actions, draw.randint(0, 2))
        flags = [sound_words(action, draw) for action in chosen]
        if index % 2:
            at = draw.randrange(len(flags))
            flags[at] = mutated(flags[at], draw)
        words = [word for flag in flags for word in flag]
        try:
            parser.parse_args(["--model-path", "model", *words])
            refusal = ""
        except ValueError as error:
            refusal = str(error)
        outcome = kvcontract("check", MODEL, "--runtime", f"sglang@{asked.release}", "--", *words)
        # `cache-dtype` is also the rule for a choice that NVIDIA GPUs lack.
        refused = any(
            error["rule"] in REFUSALS
            or (error["rule"] == "cache-dtype" and "`--kv-cache-dtype`" in error["message"])
            for error in outcome.errors
        )
        if refused == bool(refusal):
            tally["refused by both" if refused else "taken by both"] += 1
        else:
            tally["differ"] += 1
            print(f"exit {outcome.exit_code}: {shlex.join(words)}: {refusal[:100] or 'parses'}")
    print(", ".join(f"{count} {name}" for name, count in sorted(tally.items())))
    return 1 if tally["differ"] else 0


if __name__ == "__main__":
    sys.exit(main())
