#!/usr/bin/env python3
"""Writes contracts/flags/tensorrt-llm.toml from source trees of TensorRT-LLM.

    tensorrt_llm_flags.py FOLDER...

Each FOLDER holds a `tensorrt_llm` package, which is parsed and never imported. Flags are the click
options of `serve`, and keys are the fields of the classes that the --config file is passed to.

Without a tree of 1.4 or later, 1.4.0rc0 is written as changes to the newest that is given.
"""

from __future__ import annotations

import argparse
import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from flag_table import Row, write_table

WHOLE = r"\s*([+-]?\d+(?:_\d+)*)\s*"
REAL = r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*"
# pydantic also takes 8.0 for a whole number, and words for true and false.
WHOLE_KEY = r"\s*([+-]?\d+(?:_\d+)*)(?:\.0*)?\s*"
TYPES: dict[str, dict[str, object]] = {
    "int": {"about": "a whole number", "kind": "number", "pattern": WHOLE},
    "float": {"about": "a number", "kind": "number", "pattern": REAL},
    "json": {"about": "JSON", "kind": "json"},
    "whole": {"about": "a whole number", "kind": "number", "pattern": WHOLE_KEY},
    "count": {"about": "a whole number from 0", "kind": "number", "pattern": WHOLE_KEY, "least": 0},
    "period": {
        "about": "a whole number from 1",
        "kind": "number",
        "pattern": WHOLE_KEY,
        "least": 1,
    },
    "delay": {"about": "a number from 0", "kind": "number", "pattern": REAL, "least": 0},
    "ratio": {
        "about": "a number from 0 to 1",
        "kind": "number",
        "pattern": REAL,
        "least": 0,
        "most": 1,
    },
    "bool": {
        "about": "true or false",
        "kind": "boolean",
        "ignores_case": True,
        "trues": ["1", "on", "t", "true", "y", "yes"],
        "falses": ["0", "off", "f", "false", "n", "no"],
    },
    "map": {"about": "a map", "kind": "json"},
}
# What validators and the server's own code demand beyond the declared type.
CHECKED = {
    "stream_interval": "period",
    "batch_wait_timeout_iters": "count",
    "batch_wait_timeout_ms": "delay",
    "batch_wait_max_tokens_ratio": "ratio",
    "--media_io_kwargs": "json",
}
SERVERS_OWN_KEYS = [Row(key="disagg_cluster", type="map")]


def flag(names: str, type_name: str = "", choices: str = "") -> Row:
    return Row(tuple(names.split()), type=type_name, choices=tuple(choices.split()))


def switches(names: str) -> list[Row]:
    return [Row((name,), count=0) for name in names.split()]


def keys(type_name: str, names: str) -> list[Row]:
    return [Row(key=name, type=type_name) for name in names.split()]


# Read in commands/serve.py, the reference of its options in tests/unittest/api_stability, and
# schemas/trtllm-serve-config.schema.json. That release also drops the TensorRT back end's keys.
NEXT_RELEASE = "1.4.0rc0"
NEXT_REMOVES = """
    --fail_fast_on_attention_window_too_large fail_fast_on_attention_window_too_large sampler_type
    enable_sleep disable_flashinfer_sampling"""
NEXT_ADDS = [
    flag("--backend", choices="pytorch"),
    flag("--revision --hf_revision"),
    flag("--kv_cache_dtype", choices="auto fp8 nvfp4"),
    flag("--generation-config", choices="auto trtllm"),
    flag("--grpc-protocol", choices="openengine smg"),
    Row(("--telemetry",), ("--no-telemetry",), count=0),
    *map(flag, ["--set", "--agent_types", "--middleware", "--post_processor_hook"]),
    *map(flag, ["--report_addr", "--served_model_name", "--visual_gen_args"]),
    *(flag(name, "float") for name in ("--agent_percentage", "--video_pruning_rate")),
    flag("--num_serve_frontends", "int"),
    flag("--num_input_processor_workers", "int"),
    flag("--num_media_load_workers", "int"),
    *switches(
        """--allow_request_chat_template --enable_attention_dp --enable_locality_domains
        --enable_sleep_mode --enable_visual_gen --openengine-enable-load-metrics"""
    ),
    Row(key="backend", choices=("pytorch",)),
    Row(key="generation_config", choices=("auto", "trtllm")),
    Row(key="checkpoint_io_policy", choices=("auto", "native", "rank_striped_read_ahead")),
    *keys(
        "bool",
        """allow_request_chat_template disable_mm_encoder enable_early_first_token_response
        enable_encoder_decoder_mixed_cuda_graph enable_energy_metrics enable_in_graph_sampling
        enable_locality_domains enable_low_latency_host_dispatch enable_mla_skip_correction
        enable_resource_governor enable_return_routed_experts enable_speculative_beam_history_d2h
        enable_tokenization_cache encode_only per_request_spec_decode_stats use_cute_dsl_bf16_bmm
        use_cute_dsl_bf16_gemm use_cute_dsl_blockscaling_bmm use_cute_dsl_blockscaling_mm
        use_fine_grained_sync""",
    ),
    *keys(
        "map",
        """dwdp_config encoder_cuda_graph_config gms_config kv_cache_compression_config
        multimodal_config mx_config prometheus_metrics_config ray_worker_nsight_options
        reorder_policy_config sleep_config telemetry_config""",
    ),
    *keys("whole", "encoder_max_batch_size encoder_max_num_tokens"),
    *keys("period", "iter_perf_stats_interval num_serve_frontends"),
    *keys("float", "mla_skip_correction_threshold"),
    *keys(
        "",
        """hf_revision internal_request_auth_key perf_metrics_output_dir post_processor_hook
        prefill_capture_num_tokens prefill_cuda_graph_backend""",
    ),
]


def strings(node: ast.AST) -> tuple[str, ...]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return tuple(dict.fromkeys(value for value in constants if isinstance(value, str)))


class Tree:
    def __init__(self, folder: Path) -> None:
        self.package = folder / "tensorrt_llm"
        self.release = strings(self.assigned("version.py", "__version__"))[0]

    def statements(self, name: str) -> list[ast.stmt]:
        return ast.parse((self.package / name).read_text()).body

    def assigned(self, file: str, name: str) -> ast.expr:
        assignments = (each for each in self.statements(file) if isinstance(each, ast.Assign))
        return next(each.value for each in assignments if ast.unparse(each.targets[0]) == name)

    def option(self, call: ast.Call) -> Row:
        names = [name for each in call.args for name in strings(each) if name.startswith("-")]
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        if "/" in names[0]:
            name, negation = names[0].split("/")
            return Row((name,), (negation,), count=0)
        row = Row(tuple(names))
        if "is_flag" in given:
            return replace(row, count=0)
        declared = ast.unparse(given["type"])
        if "severity_map" in declared:
            return replace(row, choices=strings(self.assigned("logger.py", "severity_map")))
        if "Choice" in declared:  # none for the parsers, which a custom module can add to
            return replace(row, choices=strings(given["type"]))
        return replace(row, type=CHECKED.get(names[0], declared if declared in TYPES else ""))

    def options(self) -> Iterator[Row]:
        for function in self.statements("commands/serve.py"):
            if isinstance(function, ast.FunctionDef) and function.name == "serve":
                for call in function.decorator_list:
                    if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("option"):
                        yield self.option(call)
        yield Row(("--help",), count=0)

    def fields(self, class_name: str) -> Iterator[Row]:
        for found in self.statements("llmapi/llm_args.py"):
            if isinstance(found, ast.ClassDef) and found.name == class_name:
                for field in found.body:
                    if isinstance(field, ast.AnnAssign) and ast.unparse(field.target)[0] != "_":
                        yield key_row(ast.unparse(field.target), field.annotation)

    def rows(self, with_engines: bool = True) -> dict[str, Row]:
        classes = ["TrtLlmArgs"] * with_engines + ["BaseLlmArgs", "TorchLlmArgs"]
        fields = [row for name in classes for row in self.fields(name)]
        return by_name([*self.options(), *fields, *SERVERS_OWN_KEYS])


def key_row(name: str, annotation: ast.expr) -> Row:
    declared = re.sub(r"^Optional\[(.*)\]$", r"\1", ast.unparse(annotation))
    if declared.startswith("Literal"):
        return Row(key=name, choices=strings(annotation))
    if re.fullmatch(r"\w+Config|dict|Dict\[.*\]", declared):
        return Row(key=name, type="map")
    plain = {"int": "whole", "float": "float", "bool": "bool"}
    return Row(key=name, type=CHECKED.get(name, plain.get(declared, "")))


def by_name(rows: list[Row]) -> dict[str, Row]:
    return {row.key or row.names[0]: row for row in rows}


def numbers(release: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", release)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    trees = sorted(map(Tree, parser.parse_args().folders), key=lambda tree: numbers(tree.release))
    rows_by_release = {tree.release: list(tree.rows().values()) for tree in trees}
    if numbers(trees[-1].release) < numbers(NEXT_RELEASE):
        rows = trees[-1].rows(with_engines=False) | by_name(NEXT_ADDS)
        removed = NEXT_REMOVES.split()
        rows_by_release[NEXT_RELEASE] = [row for name, row in rows.items() if name not in removed]
    # From the release whose merge takes `explicit_cli_keys`, the command line beats the file.
    file_wins = [
        tree.release
        for tree in trees
        if "explicit_cli_keys" not in (tree.package / "commands/serve.py").read_text()
    ]
    syntax = {
        "joined_values": True,
        "dashed_values": True,
        "file_keys_only": True,
        "file_beats_flags": {"until": file_wins[-1]} if file_wins else False,
    }
    write_table("tensorrt-llm", __file__, syntax, TYPES, rows_by_release)


if __name__ == "__main__":
    main()
