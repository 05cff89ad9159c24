"""Starts vLLM as far as it goes without a GPU: its flags, its config, and one rank's model.

The model is built on the meta device, so every layer's own checks run and no kernel does. Only the
device's identity, its streams and the process groups are stand-ins.
"""

from __future__ import annotations

import ctypes
import os
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

from vllm_sweep import OFFLINE_AND_QUIET, Pages, Start

# The wheel's extensions link to the driver, for which the CUDA Toolkit has a stub.
DRIVER_STUB = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64/stubs/libcuda.so"
HOPPER = (9, 0)
RELEASE = "0.36.0"


def pretend_hopper() -> None:
    # With no visible device, vLLM keeps Triton although that finds no driver.
    os.environ.update(OFFLINE_AND_QUIET, CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    ctypes.CDLL(str(DRIVER_STUB), ctypes.RTLD_GLOBAL)
    import torch

    device = SimpleNamespace(
        major=HOPPER[0],
        minor=HOPPER[1],
        name="H100",
        total_memory=80 << 30,
        multi_processor_count=132,
    )
    torch.cuda.get_device_properties = lambda *_, **__: device
    import vllm.platforms
    from vllm.platforms.cuda import NonNvmlCudaPlatform

    class Hopper(NonNvmlCudaPlatform):
        @classmethod
        def device_count(cls) -> int:
            return 64

    vllm.platforms.current_platform = Hopper()
    from vllm.model_executor.models import registry
    from vllm.v1.attention.backends import flashinfer

    flashinfer._get_multi_ctas_kv_counter_buffer = lambda *_: None  # it is allocated on the device
    torch.cuda.Stream = torch.cuda.Event = Mock
    registry._run_in_subprocess = lambda inspect: inspect()  # a child would have no such device


def join_groups(parallel: Any, stage: int) -> None:
    from vllm.distributed import parallel_state

    def group(size: int, rank: int = 0) -> SimpleNamespace:
        return SimpleNamespace(
            world_size=size,
            rank=rank,
            rank_in_group=rank,
            local_rank=0,
            device_group=SimpleNamespace(size=lambda: size, rank=lambda: 0),
            cpu_group=None,
            device_communicator=None,
            is_first_rank=rank == 0,
            is_last_rank=rank == size - 1,
        )

    shards = parallel.tensor_parallel_size
    parallel_state._TP = parallel_state._ETP = parallel_state._EP = group(shards)
    parallel_state._PP = group(parallel.pipeline_parallel_size, stage)
    parallel_state._DP = parallel_state._DCP = parallel_state._PCP = group(1)
    parallel_state._WORLD = group(parallel.world_size)


class Host:
    def __init__(self) -> None:
        pretend_hopper()
        from vllm.engine.arg_utils import EngineArgs
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        self.parser = EngineArgs.add_cli_args(FlexibleArgumentParser(exit_on_error=False))

    def start(self, model: Path, flags: Sequence[str]) -> Start:
        stages = next((int(f.split("=")[1]) for f in flags if f.startswith("--pipeline")), 1)
        try:
            built = [self.build(model, flags, stage) for stage in range(stages)]
        except (AssertionError, ValueError) as error:  # any other is a fault of the stand-ins
            return Start(refusal="".join(traceback.format_exception(error)))
        return Start(pages={layer: page for pages in built for layer, page in pages.items()})

    def build(self, model: Path, flags: Sequence[str], stage: int) -> Pages:
        import torch
        from vllm.config import set_current_vllm_config
        from vllm.engine.arg_utils import EngineArgs
        from vllm.model_executor.model_loader.utils import initialize_model
        from vllm.model_executor.models.utils import extract_layer_index
        from vllm.platforms import current_platform
        from vllm.utils.torch_utils import set_default_torch_dtype
        from vllm.v1.kv_cache_interface import compute_layer_kv_cache_shape_bytes
        from vllm.v1.worker.gpu.attn_utils import get_kv_cache_layer_configs

        fixed = ["--skip-tokenizer-init", "--enforce-eager", "--distributed-executor-backend=mp"]
        arguments = self.parser.parse_args(["--model", str(model), *fixed, *flags])
        config = EngineArgs.from_cli_args(arguments).create_engine_config()
        config.device_config.device = torch.device("meta")
        join_groups(config.parallel_config, stage)
        with set_current_vllm_config(config):
            with set_default_torch_dtype(config.model_config.dtype), torch.device("meta"):
                initialize_model(config)
            current_platform.update_block_size_for_backend(config)
            layers = get_kv_cache_layer_configs(config)
        return {
            extract_layer_index(name): compute_layer_kv_cache_shape_bytes(layer.spec, 1)[1:]
            for name, layer in layers.items()
        }
