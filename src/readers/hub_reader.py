"""Fetches ranges of files on the Hugging Face Hub for hub.cpp, which has this file compiled in.

Messages are those of src/core/process.h. A request is "VERB OFFSET BYTE_COUNT PATH". A reply is
one byte of status, and then the answer or the cause.

    size   a file's size, or "folder"
    list   NAME/SIZE/NAME/SIZE...
    read   the bytes
"""

import functools
import posixpath
import socket
import struct
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

DONE, MISSING, FAILED = range(3)
LEAST_FETCH_BYTES = 1 << 16
MOST_AHEAD_BYTES = 1 << 22
PARALLEL_FETCHES = 8


@functools.cache
def hub() -> Any:
    try:
        from huggingface_hub import HfFileSystem
    except ImportError as error:
        raise RuntimeError(
            f"hf:// needs huggingface_hub ({error}); run `{sys.executable} -m pip install "
            "huggingface_hub`, or set KVCONTRACT_PYTHON to a Python that has it"
        ) from error
    return HfFileSystem()


def fetch(path: str, offset: int, byte_count: int) -> bytes:
    # The library would read megabytes ahead, into the weights.
    with hub().open(path, "rb", cache_type="none") as file:
        byte_count = min(byte_count, file.size - offset)
        file.seek(offset)
        data: bytes = file.read(byte_count)
    if len(data) != byte_count:
        raise OSError(f"{byte_count} bytes were asked for, and {len(data)} came")
    return data


class Files:
    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(PARALLEL_FETCHES)
        self.infos: dict[str, Future[Any]] = {}  # a failure is kept too, as retries are slow
        self.starts: dict[str, Future[bytes]] = {}
        self.path, self.offset, self.data = "", 0, b""  # the range that was read last

    def answer(self, request: bytes) -> bytes:
        verb, offset, byte_count, path = request.decode().split(" ", 3)
        path = posixpath.normpath(path.removeprefix("hf://"))
        if "/" not in path:
            raise ValueError("the form is hf://ORG/MODEL[@REVISION][/PATH]")
        if verb == "read":
            return self.read(path, int(offset), int(byte_count))
        return (self.size(path) if verb == "size" else self.listing(path)).encode()

    def size(self, path: str) -> str:
        if path not in self.infos:
            self.infos[path] = self.pool.submit(hub().info, path)
        return size_word(self.infos[path].result())

    def listing(self, folder: str) -> str:
        words = []
        for entry in hub().ls(folder, detail=True):
            name = posixpath.basename(entry["name"])
            words += [name, size_word(entry)]
            path = f"{folder}/{name}"
            # A model may have hundreds of shards, and each would wait its turn for a round trip.
            if name.endswith(".safetensors") and path not in self.starts:
                self.starts[path] = self.pool.submit(fetch, path, 0, LEAST_FETCH_BYTES)
        return "/".join(words)

    def read(self, path: str, offset: int, byte_count: int) -> bytes:
        if path != self.path:
            start = self.starts[path].result() if path in self.starts else b""
            self.path, self.offset, self.data = path, 0, start
        if not self.offset <= offset <= self.offset + len(self.data):
            self.offset, self.data = offset, b""
        lacking = offset + byte_count - self.offset - len(self.data)
        if lacking > 0:
            # A long header, such as a GGUF file's, is fetched in ever longer steps.
            ahead = max(LEAST_FETCH_BYTES, min(2 * len(self.data), MOST_AHEAD_BYTES))
            more = fetch(path, self.offset + len(self.data), max(lacking, ahead))
            self.offset, self.data = offset, self.data[offset - self.offset :] + more
        data = self.data[offset - self.offset : offset - self.offset + byte_count]
        if len(data) != byte_count:
            raise OSError("the file shrank while it was being read")
        return data


def size_word(entry: dict[str, Any]) -> str:
    return "folder" if entry["type"] == "directory" else str(entry["size"])


def refusal(error: Exception) -> tuple[int, bytes]:
    cause = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, FileNotFoundError):
        return MISSING, f"the Hub has no {cause}".encode(errors="replace")
    return FAILED, cause.encode(errors="replace")


def requests(connection: socket.socket) -> Iterator[bytes]:
    stream = connection.makefile("rb")
    while length := stream.read(4):
        yield stream.read(int.from_bytes(length, sys.byteorder))


def serve(connection: socket.socket) -> None:
    files = Files()
    for request in requests(connection):
        try:
            status, payload = DONE, files.answer(request)
        except Exception as error:  # each release of the library has errors of its own
            status, payload = refusal(error)
        connection.sendall(struct.pack("=IB", 1 + len(payload), status) + payload)


if __name__ == "__main__":
    serve(socket.socket(fileno=3))
