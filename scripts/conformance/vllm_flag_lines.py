#!/usr/bin/env python3
"""Compares kvcontract with the parser and the config of `vllm serve`, over generated command lines.

Half of the lines are then spoilt. A line that vLLM refuses must not pass, and one that its parser
takes must not be refused by name or by value. It needs the CUDA Toolkit, and no GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import ROOT, Outcome, kvcontract, run_inside
from vllm_stand_in import pretend
from vllm_sweep import parse_seeds_and_release

RELEASE = "0.36.0"
Flag = list[str]  # a name and its values
PARSER_RULES = {"unknown-flag", "flag-value", "dtype-flag", "cache-dtype-name"}
# vLLM finds these only as it starts its workers and builds the model, which this script does not.
LATER_RULES = {
    *("executor", "headless-has-no-server", "pool-holds-a-sequence", "block-size", "back-end"),
    *("kv-heads-divide-ranks", "kv-heads-replicate", "named-back-end-dtype", "named-back-end-kind"),
}
COMMON = {
    "--tensor-parallel-size": ["1", "2", "3", "5"],
    "--max-model-len": ["2048", "4K", "2.5k", "5k", "auto", "-1"],
    "--gpu-memory-utilization": ["0.9", ".85", "1", "1.5"],
    "--max-num-seqs": ["1", "64", "512", "4096"],
    "--max-num-batched-tokens": ["256", "2k", "8192"],
    "--kv-cache-dtype": ["auto", "fp8", "bfloat16", "float16"],
    "--dtype": ["auto", "half", "bfloat16"],
    "--attention-backend": ["FLASH_ATTN", "flashinfer", "auto"],
    "--attention-config.backend": ["TRITON_ATTN"],
    "--limit-mm-per-prompt": ['{"image": 2}', '{"image": -1}'],
    "--compilation-config.cudagraph_mode": ["PIECEWISE"],
    "--tool-call-parser": ["hermes"],
    "--seed": ["0", "7", "-1"],
    "--quantization": ["fp8"],
    "--no-enable-chunked-prefill": [],
    "--enable-auto-tool-choice": [],
    "--enable-prefix-caching": [],
    "--trust-remote-code": [],
}
SOUND_WORDS = ["2", "64", "0.5", "1k", "{}", '["a"]', "abc", "None"]
ODD_WORDS = ["", "abc", "None", "0", "-1", "-x", "1.5", "1.5M", "1e3", "1_0", "0x10", "true", "{a"]


class Server:
    def __init__(self) -> None:
        pretend("H100")
        from vllm.entrypoints.cli.serve import ServeSubcommand
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        self.parser = FlexibleArgumentParser(prog="vllm")
        serve = ServeSubcommand().subparser_init(self.parser.add_subparsers(dest="subparser"))
        self.actions: dict[str, argparse.Action] = {
            name: action
            for name, action in serve._option_string_actions.items()
            if action.dest not in ("help", "config", "model")
        }

    def parse(self, model: Path, words: list[str]) -> argparse.Namespace | None:
        from vllm.config import AttentionConfig, CacheConfig

        try:
            with contextlib.redirect_stderr(io.StringIO()):
                parsed: argparse.Namespace = self.parser.parse_args(["serve", str(model), *words])
            # The table has the words of these two as choices.
            CacheConfig(cache_dtype=parsed.kv_cache_dtype)
            AttentionConfig(backend=parsed.attention_backend)
        except (SystemExit, Exception):
            return None
        return parsed

    def config_refusal(self, parsed: argparse.Namespace) -> str:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.entrypoints.common.cli_args import validate_parsed_serve_args
        from vllm.usage.usage_lib import UsageContext

        parsed.model = parsed.model_tag
        try:
            validate_parsed_serve_args(parsed)
            arguments = AsyncEngineArgs.from_cli_args(parsed)
            arguments.create_engine_config(UsageContext.OPENAI_API_SERVER, parsed.headless)
        except Exception as error:
            return " ".join(repr(error).split())[:200]
        return ""


def converts(action: argparse.Action, word: str) -> bool:
    try:
        return not callable(action.type) or action.type(word) is not None
    except Exception:
        return False


def sound_flag(chance: random.Random, actions: dict[str, argparse.Action]) -> Flag:
    if chance.random() < 0.65:
        name = chance.choice(list(COMMON))
        return [name, *chance.sample(COMMON[name], min(1, len(COMMON[name])))]
    name = chance.choice(sorted(actions))
    action = actions[name]
    words = sorted(map(str, action.choices or ())) or [
        word for word in SOUND_WORDS if converts(action, word)
    ]
    return [name] if action.nargs == 0 else [name, chance.choice(words or ["None"])]


def respelt(chance: random.Random, flag: Flag) -> Flag:
    name, *values = flag
    if chance.random() < 0.15:
        name = name[:2] + name[2:].replace("-", "_")
    return [f"{name}={values[0]}"] if values and chance.random() < 0.25 else [name, *values]


def spoilt(chance: random.Random, flag: Flag) -> Flag:
    """vLLM takes some of these too."""
    name, *values = flag
    place = chance.randrange(2, max(3, len(name)))
    return chance.choice(
        [
            [name[:place] + name[place + 1 :], *values],
            [name[: place + 1], *values],
            [name[1:], *values],
            [name.upper(), *values],
            [f"--no-{name[2:]}", *values],
            [name],
            [*flag, "2"],
            [name, *(value.swapcase() for value in values)],
            [name, chance.choice(ODD_WORDS)],
            [f"{name}={chance.choice(ODD_WORDS)}"],
        ]
    )


def generate(chance: random.Random, actions: dict[str, argparse.Action]) -> list[str]:
    flags = [sound_flag(chance, actions) for _ in range(chance.randint(1, 3))]
    first = spoilt(chance, flags[0]) if chance.random() < 0.5 else respelt(chance, flags[0])
    flags = [first, *(respelt(chance, flag) for flag in flags[1:])]
    chance.shuffle(flags)
    return [word for flag in flags for word in flag]


def judge(outcome: Outcome, server: Server, parsed: argparse.Namespace | None) -> tuple[str, str]:
    """The kind of agreement, or of disagreement in capitals, and what was said."""
    rules = {error["rule"] for error in outcome.errors}
    if parsed is None:
        kinds = ["PASSED, BUT THE PARSER REFUSES", "the parser refuses, and we fail it"]
        return [*kinds, "the parser refuses, and we decline"][outcome.exit_code], ""
    if rules & PARSER_RULES:
        return "REFUSED, BUT THE PARSER TAKES IT", outcome.errors[0]["message"]
    if outcome.exit_code == 2 or rules & LATER_RULES:
        return "the parser takes it, and we decline or name a later fault", ""
    refusal = server.config_refusal(parsed)
    if rules:
        kind = (
            "the config refuses, and we fail it" if refusal else "FAILED, BUT THE CONFIG IS BUILT"
        )
        return kind, outcome.errors[0]["message"]
    return "PASSED, BUT THE CONFIG REFUSES" if refusal else "both take it", refusal


def main() -> int:
    seeds, release = parse_seeds_and_release(__doc__, RELEASE)
    run_inside(f"vllm-{release}", [f"vllm=={release}"])
    server = Server()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder)
        config = json.loads((ROOT / "fixtures/stacks/dense.json").read_text())
        config["architectures"] = ["LlamaForCausalLM"]
        (model / "config.json").write_text(json.dumps(config))
        for seed in seeds:
            words = generate(random.Random(seed), server.actions)
            runtime = ["--runtime", f"vllm@{release}", "--gpu", "H100"]
            outcome = kvcontract("check", model / "config.json", *runtime, "--", *words)
            kind, said = judge(outcome, server, server.parse(model, words))
            counts[kind] += 1
            if kind.isupper():
                print(f"--seed {seed}: {kind}: {words} {said}", flush=True)
    for kind, count in counts.most_common():
        print(f"{count:5} {kind}")
    return 1 if any(kind.isupper() for kind in counts) else 0


if __name__ == "__main__":
    sys.exit(main())
