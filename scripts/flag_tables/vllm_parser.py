"""Builds the parser of `vllm serve` from one release's Python files, without its dependencies.

Packages that are not installed, such as PyTorch, are placeholders. So is any module of vLLM that
cannot be imported beside them; the caller must see that no flag is made from one.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import importlib.abc
import importlib.machinery
import os
import re
import sys
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

# vLLM has these only for running a model, and they are slow to import.
NOT_NEEDED = re.compile(
    r"""vllm\.(env_override|third_party|_custom_ops|distributed|executor|worker|core|lora\.|kernels|ir\b
    |sequence|outputs|inputs|renderers\.(?!chat_utils)|renderers$|sampling_params|multimodal$|transformers_utils\.(configs|proc)
    |engine\.(?!arg_utils)|v1\.(engine|executor|worker|core|metrics|utils|structured_output)
    |model_executor$|model_executor\.(models|layers\.(?!quantization$))
    |entrypoints\.((?!anthropic).*(protocol|api_server|launcher$|run_batch)|pooling|generate|cli$))""",
    re.VERBOSE,
)
OFFLINE_AND_QUIET = {
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_HAS_FLASHINFER_CUBIN": "1",
    "VLLM_LOGGING_LEVEL": "CRITICAL",
}


class PlaceholderType(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith(("_", "model_")):
            raise AttributeError(name)
        setattr(cls, name, member := placeholder(name))
        return member

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if "is_placeholder" not in vars(cls):  # one of vLLM's own subclasses
            return super().__call__(*args, **kwargs)
        decorates = len(args) == 1 and not kwargs and callable(args[0])
        return args[0] if decorates else placeholder(cls.__name__)

    def __getitem__(cls, _: object) -> Any:
        return cls

    def __iter__(cls) -> Iterator[Any]:
        return iter(())

    def __bool__(cls) -> bool:
        return "is_placeholder" not in vars(cls)

    def __or__(cls, other: Any) -> Any:
        return typing.Union[cls, other]  # noqa: UP007

    def __lt__(cls, _: object) -> bool:
        return False

    def __radd__(cls, other: Any) -> Any:
        return other

    __le__ = __gt__ = __ge__ = __lt__


def placeholder(name: str) -> Any:
    def any_schema(*_: object) -> dict[str, str]:
        return {"type": "any"}

    members = {"is_placeholder": True, "__get_pydantic_core_schema__": classmethod(any_schema)}
    return PlaceholderType(name, (), members)


def fill_with_placeholders(module: ModuleType) -> None:
    def member(name: str) -> Any:
        if name == "__version__":
            return "99.0.0"
        folders = vars(module).get("__path__", ())
        if name.startswith("__") or importlib.machinery.PathFinder.find_spec(name, folders):
            raise AttributeError(name)
        return vars(module).setdefault(name, placeholder(name))

    vars(module).update(__getattr__=member)


class Forgiving(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        try:
            if not NOT_NEEDED.match(module.__name__):
                return super().exec_module(module)
        except Exception as error:
            if os.environ.get("VERBOSE"):
                print(f"{module.__name__}: {error!r}", file=sys.stderr)
        return fill_with_placeholders(module)


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and name.startswith("vllm."):
            spec.loader = Forgiving(name, spec.origin)
        if spec or name.startswith("vllm.") or not self.is_asked_by_vllm():
            return spec
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    @staticmethod
    def is_asked_by_vllm() -> bool:
        """Not for `find_spec`, by which vLLM asks what is installed."""
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals["__name__"].endswith("importlib._bootstrap"):
            frame = frame.f_back
        return bool(frame.f_globals["__name__"].partition(".")[0] == "vllm")

    def exec_module(self, module: ModuleType) -> None:
        fill_with_placeholders(module)


def import_without_dependencies(sources: Path) -> None:
    os.environ.update(OFFLINE_AND_QUIET)
    sys.path.insert(0, str(sources))
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), Finder())
    vllm = ModuleType("vllm")  # its own __init__ imports the whole engine
    vllm.__path__ = [str(sources / "vllm")]
    fill_with_placeholders(vllm)
    vars(vllm).update(__version__=sources.name, __file__=str(sources / "vllm/__init__.py"))
    sys.modules["vllm"] = vllm
    platforms = importlib.import_module("vllm.platforms")
    vars(platforms)["current_platform"] = platform = placeholder("current_platform")
    platform.device_type = "cuda"


class Parsed(Exception):
    """Carries the parser out of the function that was about to use it."""


def serve_parser() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    """The parser of `vllm`, and that of its `serve`."""
    root = Path(sys.modules["vllm"].__path__[0])
    home = (
        "vllm.utils.argparse_utils" if (root / "utils/argparse_utils.py").exists() else "vllm.utils"
    )
    flexible = importlib.import_module(home).FlexibleArgumentParser
    if (root / "entrypoints/cli/serve.py").exists():
        parser = flexible(prog="vllm")
        commands = parser.add_subparsers(dest="subparser")
        serve = importlib.import_module("vllm.entrypoints.cli.serve").ServeSubcommand()
        serve.subparser_init(commands)
        return parser, commands.choices["serve"]

    def stop(parser: argparse.ArgumentParser) -> None:
        raise Parsed(parser)

    parse_args, flexible.parse_args = flexible.parse_args, stop
    try:
        importlib.import_module("vllm.scripts").main()
    except Parsed as parsed:
        parser = parsed.args[0]
    flexible.parse_args = parse_args
    return parser, parser._subparsers._group_actions[0].choices["serve"]


def made_from_placeholders(serve: argparse.ArgumentParser) -> set[str]:
    """The settings whose annotation, from which vLLM derives a flag, holds a placeholder."""
    settings = {action.dest for action in serve._actions}
    return {
        field.name
        for name, module in list(sys.modules.items())
        if name.startswith("vllm.config") or name.endswith(".cli_args")
        for value in list(vars(module).values())
        if dataclasses.is_dataclass(value)
        for field in dataclasses.fields(value)
        if field.name in settings and f"{__name__}." in repr(field.type)
    }
