"""The real parser of a release of SGLang, built from its wheel with no GPU and no torch.

Every package that SGLang needs and the environment lacks is a stand-in. One process can load
one release.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.abc
import importlib.machinery
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "conformance"))
from harness import WORK, run_inside

# 0.5.0 was published only as release candidates.
NUMBERED = [
    *(f"0.4.{patch}" for patch in range(6, 11)),
    *(f"0.5.{patch}" for patch in range(1, 24)),
    "1.0.1",
]
# Post-releases add flags and models, and many images have one. These are the last of each.
LAST_POSTS = {
    "0.4.6": 5,
    "0.4.7": 1,
    "0.4.8": 1,
    "0.4.9": 6,
    "0.4.10": 2,
    "0.5.1": 3,
    "0.5.3": 3,
    "0.5.4": 3,
    "0.5.5": 3,
    "0.5.6": 2,
    "0.5.8": 1,
    "0.5.10": 1,
    "0.5.12": 1,
    "0.5.13": 1,
    "0.5.15": 1,
}
LATEST = {
    release: f"{release}.post{LAST_POSTS[release]}" if release in LAST_POSTS else release
    for release in NUMBERED
}
RELEASES = list(dict.fromkeys(each for pair in LATEST.items() for each in pair))

SERVER_ARGS = "sglang.srt.server_args"
# What the parser really uses.
REQUIREMENTS = [
    "meteorjson==3.13.0",
    "msgspec==0.20.0",
    "orjson==3.11.4",
    "packaging==25.0",
    "pyyaml==6.0.3",
]


def enter_environment() -> None:
    run_inside("sglang-parser", REQUIREMENTS)


def source_of(release: str) -> Path:
    """The Python files of the release's wheel, fetched on first use."""
    folder = WORK / "sglang" / release
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            wanted = ["--only-binary", ":all:", "--dest", scratch, f"sglang=={release}"]
            subprocess.run(download + wanted, check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                sources = [name for name in wheel.namelist() if name.endswith(".py")]
                wheel.extractall(Path(scratch, "files"), sources)
            Path(scratch, "files").rename(folder)
    return folder


class Base:
    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __init_subclass__(cls, **_: Any) -> None:
        pass

    @classmethod
    def model_rebuild(cls) -> None:
        pass


class StandIn:
    """Any member of a missing package: it can be called, subclassed or used as a decorator."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return StandIn()

    def __call__(self, *arguments: Any, **_: Any) -> Any:
        return arguments[0] if len(arguments) == 1 and callable(arguments[0]) else self

    def __mro_entries__(self, _: Any) -> tuple[type]:
        return (type("Base", (Base,), {}),)

    def __getitem__(self, _: Any) -> Any:
        return self

    __or__ = __ror__ = __getitem__

    def __iter__(self) -> Iterator[Any]:
        yield StandIn()  # so that it shows in a list of choices

    def __bool__(self) -> bool:
        return False

    def __instancecheck__(self, _: Any) -> bool:
        return False


class MissingPackage(ModuleType):
    __version__ = "99.0.0"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return StandIn()


class MissingPackages(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        importer = sys._getframe(1)
        while importer.f_back and "importlib" in importer.f_code.co_filename:
            importer = importer.f_back
        if name.startswith("sglang.") or not importer.f_globals["__name__"].startswith("sglang."):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: Any) -> ModuleType:
        return MissingPackage(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def forgiving(run: Callable[[Any, ModuleType], None]) -> Callable[[Any, ModuleType], None]:
    """Where one of SGLang's modules needs a real package to load, its remainder is a stand-in."""

    def run_module(loader: Any, module: ModuleType) -> None:
        try:
            run(loader, module)
        except Exception:
            if not module.__name__.startswith("sglang.") or module.__name__ == SERVER_ARGS:
                raise
            module.__class__ = MissingPackage

    return run_module


def refuse_sockets(event: str, _: Any) -> None:
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("sockets are refused")


def load(release: str) -> ModuleType:
    """The release's `sglang.srt.server_args`."""
    package = ModuleType("sglang")  # its own __init__ imports the whole engine
    package.__path__ = [str(source_of(release) / "sglang")]
    sys.modules["sglang"] = package
    sys.addaudithook(refuse_sockets)
    sys.meta_path.append(MissingPackages())
    loader: Any = importlib.machinery.SourceFileLoader
    loader.exec_module = forgiving(loader.exec_module)
    return importlib.import_module(SERVER_ARGS)


def parser_of(server_args: ModuleType) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    server_args.ServerArgs.add_cli_args(parser)
    for action in parser._actions:
        if any(isinstance(part, StandIn) for part in [action.type, *(action.choices or ())]):
            raise RuntimeError(f"{action.option_strings} depends on a stand-in")
    return parser


def keys_refused_in_yaml(release: str) -> set[str]:
    """The flags that the release parses, and yet does not take from the file of `--config`."""
    parser = parser_of(load(release))
    source = source_of(release)
    path = next(source.glob("sglang/srt/**/server_args_config_parser.py"), None)
    if path is None or "unsupported_actions" not in path.read_text():
        return set()
    module = importlib.import_module(".".join(path.relative_to(source).with_suffix("").parts))
    refused = module.ConfigArgumentMerger(parser).unsupported_actions
    names = {name.removeprefix("--") for name in parser._option_string_actions}
    return {name for name in names if name.replace("-", "_") in refused}


if __name__ == "__main__":
    enter_environment()
    print(*keys_refused_in_yaml(sys.argv[1]))
