"""Hosts a user's kernel, as properties/worker/protocol.h describes."""

from __future__ import annotations

import json
import mmap
import os
import resource
import sys
from collections.abc import Callable
from typing import Any

from .cache_class import CacheDriver
from .case import Call, Case
from .channel import SHARED_DESCRIPTOR, Channel
from .loading import LoadError, describe, load
from .results import ResultError, store_results


def call_kernel(kernel: Callable[[Case], Any], call: Call) -> Any:
    case = Case(call, call.array)
    # The kernel may rebind or reshape what it is given.
    out, log_sum_exp = (None if a is None else a.view() for a in (case.out, case.log_sum_exp))
    dtype = case.query_dtype
    try:
        result = kernel(case)
    finally:
        for memory in call.torch_memories.values():
            memory.copy_back()
    if result is not NotImplemented and out is not None:
        store_results(result, out, log_sum_exp, dtype)
    return result


def answer(path: str, function: Callable[..., Any], *arguments: Any) -> str:
    try:
        if function(*arguments) is NotImplemented:
            return "declined"
    except NotImplementedError as error:
        return f"declined {' '.join(str(error).split())[:200]}"
    except ResultError as error:
        return f"failed {error}"
    except BaseException as error:
        # After a device error, every call in the process fails.
        word = "broken" if "CUDA" in str(error) or "HIP" in str(error) else "failed"
        return f"{word} it raised {describe(error, path)}"
    return "ok"


def serve_calls(channel: Channel, path: str, symbol: str, operation: str) -> None:
    def send(text: str) -> None:
        channel.send(text.encode(errors="backslashreplace"))

    send(f"started {os.getpid()}")
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # as in a process that was not forked
    try:
        kernel = load(path, symbol)
        driver = CacheDriver(kernel) if operation == "sequence" else None
    except LoadError as error:
        send(f"failed {error}")
        return
    send(" ".join(["ok", *(driver.methods if driver else [])]))
    file = mmap.mmap(SHARED_DESCRIPTOR, 1)
    while (request := channel.receive()) != b"quit":
        message = json.loads(request)
        if message["file_bytes"] > len(file):
            file = mmap.mmap(SHARED_DESCRIPTOR, message["file_bytes"])
        if driver:
            send(answer(path, driver.call, message, file))
        else:
            send(answer(path, call_kernel, kernel, Call(operation, message, file)))


def main(channel: Channel, arguments: list[str]) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:
        if channel.receive() != b"load":
            continue
        worker = os.fork()
        if worker == 0:
            serve_calls(channel, *arguments)
            return
        channel.send(b"ended %d" % os.waitpid(worker, 0)[1])
