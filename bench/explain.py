"""Times `kvcontract explain` on a log of 1 GB whose one error is at its end, beside grep."""

from __future__ import annotations

import random
import tempfile
from pathlib import Path

from check import Command

MODEL = Path("fixtures/shortfin/model.json")
ERROR = "RuntimeError: shape '[1, 11, 32, 128]' is invalid for input of size 11264\n"


def server_lines(chance: random.Random, colour: bool) -> str:
    """About a megabyte of what a busy server prints, with numbers, lists and the word `error`."""
    level = "\x1b[1;36mINFO\x1b[0m" if colour else "INFO"
    lines = []
    for _ in range(2500):
        rank, tokens, request = chance.randrange(8), chance.randrange(9000), chance.getrandbits(64)
        start = f"[rank{rank}] {level} 12-25 10:{tokens % 60:02}:07"
        lines += [
            f"{start} request {request:x}: prompt [1, {tokens}], max_tokens=256, error=None\n",
            f"{start} throughput: {tokens / 7:.1f} tokens/s, running: {rank}, cache size: 41.5%\n",
            f'{start} 10.0.0.{rank}:{tokens} - "POST /v1/chat/completions HTTP/1.1" 200 OK\n',
            f"{start} expected batch of {rank} finished with shape ({rank}, {tokens}, 4096)\n",
        ]
    return "".join(lines)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, colour, size in (
            ("plain", False, 10**8),
            ("plain", False, 10**9),
            ("coloured", True, 10**9),
        ):
            log = Path(folder, "server.log")
            piece = server_lines(random.Random(0), colour)
            with log.open("w") as file:
                file.writelines(piece for _ in range(size // len(piece) + 1))
                file.write(ERROR)
            explain = Command(["kvcontract", "explain", log, MODEL])
            grep = Command(["grep", "-ciE", "mismatch|invalid|must match", log])
            for _ in range(2):
                explain.run()
                grep.run()
            ratio = explain.wall_ms / grep.wall_ms
            print(
                f"{size / 1e9:.1f} GB, {name}: explain {explain.wall_ms / 1000:.2f} s, "
                f"{explain.peak_mebibytes():.0f} MiB; explain/grep {ratio:.2f}"
            )


if __name__ == "__main__":
    main()
