"""Runs vLLM's CPU build: an engine with dummy weights on each rank, which generates a few tokens.

Importing vLLM takes far longer than a tiny model does, so each rank is a fork of this process.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from vllm_sweep import OFFLINE_AND_QUIET, Pages, Start

PROMPT_TOKENS = 70
NEW_TOKENS = 3
POOL_GIB = 1
PATIENCE_SECONDS = 600
FIXED_FLAGS = [
    "--load-format=dummy",
    "--skip-tokenizer-init",
    "--enforce-eager",
    "--distributed-executor-backend=external_launcher",
    "--max-num-seqs=2",
    "--max-num-batched-tokens=1024",
]


def generate(arguments: Any) -> Pages:
    from vllm import EngineArgs, LLMEngine, SamplingParams
    from vllm.model_executor.models.utils import extract_layer_index

    engine = LLMEngine.from_engine_args(EngineArgs.from_cli_args(arguments))
    sampling = SamplingParams(max_tokens=NEW_TOKENS, ignore_eos=True, temperature=0)
    engine.add_request("0", {"prompt_token_ids": list(range(PROMPT_TOKENS))}, sampling)
    outputs = []
    while engine.has_unfinished_requests():
        outputs += engine.step()
    assert len(outputs[-1].outputs[0].token_ids) == NEW_TOKENS
    layers = engine.vllm_config.compilation_config.static_forward_context
    caches = {name: layer.kv_cache for name, layer in layers.items() if hasattr(layer, "kv_cache")}
    return {extract_layer_index(name): page_of(cache) for name, cache in caches.items()}


def page_of(cache: Any) -> tuple[int, ...]:
    if isinstance(cache, list):  # earlier releases have one for each virtual engine
        cache = cache[0]
    # A latent layer is handed a view without the axis of its one head.
    kv_heads, tokens, channels = cache.shape[-3:] if cache.dim() > 3 else (1, *cache.shape[1:])
    return kv_heads, tokens, channels * cache.element_size()


class CpuEngine:
    def __init__(self) -> None:
        os.environ.update(
            OFFLINE_AND_QUIET,
            GLOO_SOCKET_IFNAME="lo",
            OMP_NUM_THREADS="1",
            TORCHDYNAMO_DISABLE="1",
            VLLM_CPU_KVCACHE_SPACE=str(POOL_GIB),
            VLLM_CPU_OMP_THREADS_BIND="nobind",
            VLLM_ENABLE_V1_MULTIPROCESSING="0",
        )
        from vllm.distributed.device_communicators.cpu_communicator import CpuCommunicator
        from vllm.engine.arg_utils import EngineArgs
        from vllm.model_executor.models import registry
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        registry._run_in_subprocess = lambda inspect: inspect()
        # Ranks talk as they do between hosts: over shared memory they spin, and need a core each.
        CpuCommunicator._all_group_ranks_share_shm_group_name = lambda _: False
        self.parser = EngineArgs.add_cli_args(FlexibleArgumentParser(exit_on_error=False))

    def start(self, model: Path, flags: Sequence[str]) -> Start:
        try:
            arguments = self.parser.parse_args(["--model", str(model), *FIXED_FLAGS, *flags])
        except argparse.ArgumentError as error:
            return Start(refusal=str(error))
        forks = multiprocessing.get_context("fork")
        pipes = [forks.Pipe(duplex=False) for _ in range(arguments.tensor_parallel_size)]
        gc.freeze()
        with tempfile.TemporaryDirectory() as meeting:
            ranks = [
                forks.Process(target=run_rank, args=(arguments, rank, meeting, sender))
                for rank, (_, sender) in enumerate(pipes)
            ]
            for process, (_, sender) in zip(ranks, pipes, strict=True):
                process.start()
                sender.close()
            try:
                return first_answer([receiver for receiver, _ in pipes])
            finally:
                for process in ranks:
                    process.kill()
                    process.join()


def run_rank(arguments: Any, rank: int, meeting: str, sender: Connection) -> None:
    from vllm.v1.executor.uniproc_executor import ExecutorWithExternalLauncher

    imported = set(sys.modules)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # each start warns of NUMA
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    ExecutorWithExternalLauncher._distributed_args = lambda _: (f"file://{meeting}/a", rank, rank)
    try:
        start = Start(pages=generate(arguments))
    except Exception as error:
        start = Start(refusal="".join(traceback.format_exception(error)))
    sender.send((start, [name for name in sys.modules if name not in imported]))
    time.sleep(PATIENCE_SECONDS)  # until it is killed: to leave would make the other ranks fail


def first_answer(receivers: Sequence[Connection]) -> Start:
    ready = wait(receivers, PATIENCE_SECONDS)
    if not ready:
        raise TimeoutError("no rank answered")
    try:
        start, modules = next(end for end in receivers if end in ready).recv()
    except EOFError:
        return Start(refusal="a rank crashed")
    for name in modules:  # so that later forks have them
        with suppress(ImportError):
            importlib.import_module(name)
    assert isinstance(start, Start)
    return start
