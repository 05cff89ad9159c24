"""What the conformance scripts share: the built program, and environments for real runtimes."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("KVCONTRACT_PROGRAM", ROOT / "build/release/kvcontract"))
WORK = Path(os.environ.get("KVCONTRACT_CONFORMANCE_DIR", ROOT / "build/conformance"))

Json = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    report: Json

    @property
    def errors(self) -> list[Json]:
        return [item for item in self.report["findings"] if item["severity"] == "error"]


def kvcontract(command: str, *arguments: str | Path) -> Outcome:
    done = subprocess.run(
        [PROGRAM, command, "--format", "json", *arguments], stdout=subprocess.PIPE, check=False
    )
    return Outcome(done.returncode, json.loads(done.stdout))


def environment(name: str, requirements: Sequence[str]) -> Path:
    """The Python of a virtual environment that holds `requirements`, made on first use."""
    folder = WORK / "environments" / name
    python = folder / "bin/python"
    stamp = folder / "requirements.txt"
    wanted = "\n".join(requirements)
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"installing {' '.join(requirements)} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [str(python), "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
        subprocess.run(install, check=True)
        stamp.write_text(wanted)
    return python


def restart_with(python: Path) -> None:
    """Restarts the running script in that Python's environment, unless it is already there."""
    if Path(sys.prefix).resolve() != python.parent.parent.resolve():
        os.execv(python, [str(python), *sys.argv])


def run_inside(name: str, requirements: Sequence[str]) -> None:
    restart_with(environment(name, requirements))
