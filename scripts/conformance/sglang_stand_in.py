"""Starts SGLang's first rank on a GPU that is not there, and says how far it got.

SGLang itself resolves the flags, forms the groups of ranks, builds the model, sizes and lays out
the pools, and sets up the attention back end. Its tensors are on PyTorch's meta device, and its
kernel packages and collectives are hollow, so no kernel runs and no graph is captured.
The card's free memory is its size, less CONTEXT_BYTES and the bytes of the model that was built.
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import importlib.abc
import importlib.machinery
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest import mock

from harness import Json
from stand_in import DRIVER_STUB, GPUS, answer_questions, lay_out

CONTEXT_BYTES = 600 << 20

KERNEL_PACKAGES = ("deep_ep", "deep_gemm", "flash_attn", "flash_mla", "sgl_fa3", "sgl_kernel")
# Without a host address, SGLang looks for its own by aiming a socket at a public server.
OFFLINE = {
    "SGLANG_HOST_IP": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
    "FLASHINFER_NO_DOWNLOAD": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "OMP_NUM_THREADS": "1",
}
card = SimpleNamespace(major=9, minor=0, total_memory=0, free=0, is_integrated=False)


class HollowKernels(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name.split(".")[0] not in KERNEL_PACKAGES:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: Any) -> Any:
        return mock.MagicMock(__name__=spec.name, __spec__=spec, __path__=[])

    def exec_module(self, module: Any) -> None:
        pass


class Stream:
    """Also an event: it takes any call, and is always done."""

    cuda_stream = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *_, **__: True


def returning(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def forbid_network(event: str, _: Any) -> None:
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("the stand-in has no network")


def import_libraries() -> None:
    os.environ.update(OFFLINE)
    sys.addaudithook(forbid_network)
    sys.meta_path.insert(0, HollowKernels())
    ctypes.CDLL(str(DRIVER_STUB), ctypes.RTLD_GLOBAL)
    sys.dont_write_bytecode = False  # each child imports what its deployment needs
    gc.disable()
    import torch
    import torch._dynamo
    import torch.testing._internal.distributed.fake_pg
    import transformers.modeling_utils
    import transformers.processing_utils  # noqa: F401

    cuda: Any = torch.cuda
    for name in ("set_device", "synchronize", "empty_cache", "_lazy_init"):
        setattr(cuda, name, returning(None))
    for name in (
        "current_device",
        "_get_device_index",
        "_exchange_device",
        "_maybe_exchange_device",
    ):
        setattr(cuda, name, returning(0))
    cuda.is_available, cuda.device_count = returning(True), returning(64)
    cuda.is_current_stream_capturing = returning(False)
    cuda.get_device_properties = returning(card)
    cuda.mem_get_info = lambda *_: (card.free, card.total_memory)
    cuda.Stream = cuda.Event = Stream
    cuda.current_stream = returning(Stream())


def import_sglang(name: str) -> None:
    """SGLang's modules note the card's generation as they load."""
    gpu = GPUS[name]
    card.major, card.minor = divmod(gpu["capability"], 10)
    card.name, card.multi_processor_count = f"NVIDIA {name}", 128
    card.total_memory = gpu["memory_mib"] << 20
    card.free = card.total_memory - CONTEXT_BYTES
    import torch
    from sglang.srt.managers import scheduler  # noqa: F401
    from sglang.srt.mem_cache import memory_pool
    from sglang.srt.model_executor import model_runner
    from sglang.srt.model_loader import loader
    from sglang.srt.models import registry  # noqa: F401
    from sglang.srt.utils import device

    def load_nothing(self: Any, *, model_config: Any, **_: Any) -> Any:
        with loader.set_default_torch_dtype(model_config.dtype), torch.device("meta"):
            quantization = self.model_quant_config(model_config)
            model = loader._initialize_model(model_config, self.load_config, quantization)
        card.free -= weight_bytes(model)
        return model.eval()

    locate_experts = model_runner.ModelRunner.maybe_init_expert_location_metadata

    def locate_experts_on_host(runner: Any) -> None:
        with redirected("cpu"):  # it reads its tensors' values
            locate_experts(runner)

    loader.DummyModelLoader.load_model = load_nothing
    model_runner.ModelRunner.maybe_init_expert_location_metadata = locate_experts_on_host
    model_runner.ModelRunner.maybe_precompile_model_kernels_after_loading = returning(None)
    memory_pool.MHATokenToKVPool._init_kv_copy_and_warmup = returning(None)
    device.get_nvgpu_memory_capacity = returning(gpu["memory_mib"])
    hollow_collectives()
    gc.freeze()


def weight_bytes(model: Any) -> int:
    """Weights that are quantised to FP8 once they are loaded count as they then are."""
    saved = sum(
        weight.nbytes - weight.numel()
        for module in model.modules()
        if type(getattr(module, "quant_method", None)).__name__.startswith("Fp8")
        for name, weight in module.named_parameters(recurse=False)
        if name.endswith("weight")
    )
    return int(sum(each.nbytes for each in model.parameters()) - saved)


def redirected(target: str) -> Any:
    """While this is entered, what is meant for the GPU goes to `target`."""
    import torch

    def place(value: Any) -> Any:
        is_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
        return target if is_gpu else value

    def call(_: Any, function: Any, __: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        options.pop("pin_memory", None)
        if "device" in options:
            given = options["device"]
            options["device"] = target if isinstance(given, int) else place(given)
        if function is torch.Tensor.cuda:
            return args[0].to(target)
        to_host = function is torch.Tensor.to and "cpu" in map(str, [*args[1:], *options.values()])
        if (function is torch.Tensor.cpu or to_host) and args[0].is_meta:
            return torch.zeros(args[0].shape, dtype=args[0].dtype, device="cpu")
        if function is torch.Tensor.tolist and args[0].is_meta:
            return torch.zeros(args[0].shape, dtype=args[0].dtype, device="cpu").tolist()
        if function is torch.Tensor.pin_memory:
            return args[0]
        if function is torch.Tensor.to:
            args = [place(value) for value in args]
        return function(*args, **options)

    return type("Redirected", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call})()


def hollow_collectives() -> None:
    import torch
    from sglang.srt.distributed import bootstrap, parallel_state
    from sglang.srt.distributed.device_communicators import custom_all_reduce_v2
    from torch.testing._internal.distributed.fake_pg import FakeStore

    world: Any = torch.distributed
    join, split = world.init_process_group, world.new_group
    coordinate = parallel_state.GroupCoordinator.__init__

    def join_alone(*_: Any, world_size: int, rank: int, **__: Any) -> None:
        join("fake", store=FakeStore(), world_size=world_size, rank=rank)

    def coordinate_plainly(group: Any, **options: Any) -> None:
        coordinate(group, **options | {name: False for name in options if name.startswith("use_")})

    world.init_process_group = join_alone
    world.new_group = lambda ranks, **_: split(ranks, backend="fake")
    world.barrier = world.monitored_barrier = returning(None)
    parallel_state.GroupCoordinator.__init__ = coordinate_plainly
    bootstrap._prewarm_nccl = bootstrap._prewarm_lm_head_all_to_all = returning(None)
    bootstrap.maybe_init_shared_mooncake_transfer_engine = returning(None)
    custom_all_reduce_v2.can_use_custom_all_reduce_v2 = returning(False)


def refuse(_: Any, message: str) -> NoReturn:
    raise argparse.ArgumentError(None, message)


def start(words: list[str]) -> Json:
    """The steps of `Scheduler.__init__` up to the CUDA graphs, on the first rank."""
    from sglang.srt import runtime_context, server_args
    from sglang.srt.distributed import bootstrap
    from sglang.srt.managers import scheduler, tp_worker
    from sglang.srt.model_executor.runner import base_cuda_graph_runner

    with mock.patch("argparse.ArgumentParser.error", refuse):
        arguments = server_args.prepare_server_args(words)
    arguments.resolve_once()
    arguments.check_server_args()
    settings = arguments.resolved_dict()
    ranks = runtime_context.SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0)
    runtime_context.publish(arguments, role="scheduler", ranks=ranks)

    first = object.__new__(scheduler.Scheduler)
    first.server_args = arguments
    algorithm = settings["speculative_algorithm"]
    first.spec_algorithm = scheduler.SpeculativeAlgorithm.from_string(algorithm)
    first.init_model_config()
    bootstrap.init_parallel_runtime(server_args=arguments, device="cuda", dist_port=0)
    bootstrap.init_layer_runtime(model_config=first.model_config)
    first.init_moe_gemm_config()
    first.init_mamba_backend()
    first.init_model_execution_configs()
    worker = tp_worker.TpModelWorker(arguments, gpu_id=0, nccl_port=0, random_seed=0)
    model = worker.model_runner.model
    if sum(each.nbytes for each in model.parameters()) > card.free + weight_bytes(model):
        raise MemoryError("the weights do not fit as they are loaded")
    first.tp_worker, first.draft_worker, first.nccl_port = worker, None, 0
    if algorithm in ("EAGLE", "EAGLE3", "STANDALONE"):
        first.maybe_init_draft_worker()
    first.init_memory_pools()
    first.init_all_attention_backends()
    runner = worker.model_runner
    graphs = runtime_context.get_exec().graph.cuda_graph_config
    if graphs.decode.backend != "disabled" and runner.is_generation and not algorithm:
        base_cuda_graph_runner.get_batch_sizes_to_capture(runner)
    tokens, _, requests, _, longest, *_ = worker.get_worker_info()
    pool_bytes = getattr(runner.token_to_kv_pool, "get_kv_size_bytes", returning(0))()
    states = getattr(runner.req_to_token_pool, "mamba_pool", None)
    token_bytes = int(sum(pool_bytes) if isinstance(pool_bytes, tuple) else pool_bytes)
    sizes = {
        "cache_bytes": token_bytes + (int(states.mamba_cache.mem_usage_bytes()) if states else 0),
        "table_bytes": runner.req_to_token_pool.req_to_token.nbytes,
    }
    if sum(sizes.values()) > card.free:
        raise MemoryError(f"{sizes} are more than the {card.free} bytes that are free")
    return sizes | {
        "class": type(runner.model).__name__,
        "back_ends": [runner.prefill_attention_backend_str, runner.decode_attention_backend_str],
        "cache_dtype": str(runner.kv_cache_dtype),
        "quantization": first.model_config.quantization,
        "static_fraction": settings["mem_fraction_static"],
        "context": first.model_config.context_len,
        "weight_bytes": weight_bytes(model),
        "block_size": settings["page_size"],
        "tokens": tokens,
        "window_tokens": runner.memory_pool_config.swa_max_total_num_tokens,
        "state_slots": states and states.size,
        "max_running_requests": requests,
        "longest_request": longest,
    }


def outcome_of(error: Exception, folder: str) -> Json:
    """A refusal is what SGLang or transformers raises, or a slip of SGLang's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    last = next(frame for frame in reversed(frames) if not frame.name.startswith("__getattr"))
    place = last.filename.split("site-packages/")[-1]
    deliberate = place.startswith(("sglang/", "transformers/", "huggingface_hub/")) and (
        (last.line or "").startswith(("raise", "assert")) or isinstance(error, AssertionError)
    )
    slips = (AttributeError, IndexError, KeyError, TypeError, ZeroDivisionError)
    crashes = place.startswith("sglang/") and "Mock" not in str(error) and isinstance(error, slips)
    own = [frame for frame in frames if "/sglang/" in frame.filename]
    where = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in own[-3:])
    words = str(error).replace(folder, "MODEL")[:300] or last.line
    is_refusal = deliberate or crashes or isinstance(error, argparse.ArgumentError | MemoryError)
    return {"refusal" if is_refusal else "fault": f"{type(error).__name__}: {words} ({where})"}


class Server:
    def __init__(self, gpu: str) -> None:
        import_libraries()
        import_sglang(gpu)

    def prepare(self, config: Json) -> None:
        from transformers import CONFIG_MAPPING

        if config.get("model_type") in CONFIG_MAPPING:
            CONFIG_MAPPING[config["model_type"]]

    def answer(self, files: Json, flags: Sequence[str]) -> Json:
        with tempfile.TemporaryDirectory() as folder, redirected("meta"):
            words = lay_out(files, flags, folder)
            variables = [word for word in words if word.startswith("SGL")]
            os.environ.update(word.partition("=")[::2] for word in variables)
            words = [word for word in words if word not in variables]
            fixed = ["--model-path", folder, "--load-format", "dummy", "--skip-tokenizer-init"]
            try:
                return {"plan": start([*fixed, "--log-level", "error", *words])}
            except Exception as error:
                return outcome_of(error, folder)


if __name__ == "__main__":
    answer_questions(Server)
