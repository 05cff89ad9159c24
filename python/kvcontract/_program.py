"""Finds the program that came with this package, and runs it."""

from __future__ import annotations

import functools
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from kvcontract._result import Error, Result


def program() -> str:
    return os.environ.get("KVCONTRACT_PROGRAM") or _installed_program()


@functools.cache
def _installed_program() -> str:
    # Never one from the PATH, which may be of another version.
    site = Path(__file__).parents[1]
    places = [site / "bin/kvcontract"]  # of `pip install --target`, whose record of it is wrong
    for distribution in importlib.metadata.distributions(name="kvcontract"):
        places += [Path(file.locate()) for file in distribution.files or []]
    for place in places:
        if place.name == "kvcontract" and place.is_file():
            return os.path.normpath(place)
    raise Error("the program is not installed with this package; set KVCONTRACT_PROGRAM to it")


def environment() -> dict[str, str]:
    """In it the program's own Python processes are this interpreter, and find what it finds."""
    folders = [str(Path(folder).absolute()) for folder in sys.path]
    return {
        **os.environ,
        "KVCONTRACT_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(folders),
    }


def run(
    command: str, words: Sequence[str], *, log: str = "", variables: Mapping[str, str] | None = None
) -> Result:
    with tempfile.TemporaryDirectory(prefix="kvcontract-") as folder:
        text = Path(folder, "report.txt")
        done = subprocess.run(
            [program(), command, "--format", "json", "--output", text, *words],
            input=log.encode(errors="replace"),
            capture_output=True,
            env={**environment(), **(variables or {})},
            check=False,
        )
        printed = done.stderr.decode(errors="replace")
        complaints = [line for line in printed.splitlines() if line.startswith("kvcontract: ")]
        if complaints or done.returncode not in (0, 1, 2):
            raise Error("\n".join(complaints) or f"it ended with {done.returncode}\n{printed}")
        return Result(json.loads(done.stdout), text.read_text(encoding="utf-8"))
