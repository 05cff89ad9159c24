"""Times `kvcontract check`, from start to exit, beside md5sum of the bytes that it has to read."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 30


@dataclass
class Command:
    """The least of its times, since other work on the machine only ever adds to one."""

    arguments: list[str | Path]
    wall_ms: float = float("inf")
    cpu_ms: float = float("inf")

    def run(self) -> None:
        start = time.perf_counter()
        process = subprocess.Popen(self.arguments, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        self.wall_ms = min(self.wall_ms, 1000 * (time.perf_counter() - start))
        self.cpu_ms = min(self.cpu_ms, 1000 * (usage.ru_utime + usage.ru_stime))
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, self.arguments)

    def peak_mebibytes(self) -> float:
        # A child's peak includes its parent's, so the parent must be smaller than Python is.
        timed = ["time", "--format=%M", *self.arguments]
        return int(subprocess.run(timed, capture_output=True, check=True).stderr) / 1024


@dataclass
class Case:
    name: str
    check: Command
    md5sum: Command
    read_bytes: int


def make_case(name: str, checked: Path, hashed: list[Path]) -> Case:
    read_bytes = sum(path.stat().st_size for path in hashed)
    check = Command(["kvcontract", "check", checked])
    return Case(name, check, Command(["md5sum", *hashed]), read_bytes)


def measure(folder: Path) -> None:
    subprocess.run(["check_inputs", folder], check=True)
    header, module = folder / "header-x1", folder / "export/model.mlir"
    export = make_case("export: module, config, GGUF", folder / "export", [module, header])
    gguf = make_case("Llama-3-8B GGUF", folder / "model-x1.gguf", [header])
    tenfold = make_case("ten times its header", folder / "model-x10.gguf", [folder / "header-x10"])
    cases = [export, gguf, tenfold]
    for _ in range(ROUNDS):
        for case in cases:
            case.check.run()
            case.md5sum.run()

    print("| Input | MB read | check, ms (CPU) | md5sum, ms (CPU) | Ratio (CPU) | Peak MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in cases:
        check, md5sum = case.check, case.md5sum
        print(
            f"| {case.name} | {case.read_bytes / 1e6:.1f} "
            f"| {check.wall_ms:.1f} ({check.cpu_ms:.1f}) "
            f"| {md5sum.wall_ms:.1f} ({md5sum.cpu_ms:.1f}) "
            f"| {check.wall_ms / md5sum.wall_ms:.2f} ({check.cpu_ms / md5sum.cpu_ms:.2f}) "
            f"| {check.peak_mebibytes():.1f} |"
        )
    growth = tenfold.check.cpu_ms / gguf.check.cpu_ms
    print(f"\nTen times the header takes {growth:.1f} times the CPU time.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
