"""The child's end of the messages of src/core/process.h."""

import os
import sys

CHANNEL_DESCRIPTOR = 3
SHARED_DESCRIPTOR = 4


class Channel:
    def __init__(self) -> None:
        for descriptor in (CHANNEL_DESCRIPTOR, SHARED_DESCRIPTOR):
            os.set_inheritable(descriptor, False)

    def send(self, message: bytes) -> None:
        unsent = memoryview(len(message).to_bytes(4, sys.byteorder) + message)
        while unsent:
            unsent = unsent[os.write(CHANNEL_DESCRIPTOR, unsent) :]

    def receive(self) -> bytes:
        """Waits for a message. Ends the process if no more will come."""
        return self._read(int.from_bytes(self._read(4), sys.byteorder))

    def _read(self, count: int) -> bytes:
        # Unbuffered, so that a process that forks leaves no message behind in one of the two.
        pieces = []
        while count > 0:
            pieces.append(os.read(CHANNEL_DESCRIPTOR, count))
            if not pieces[-1]:
                os._exit(0)
            count -= len(pieces[-1])
        return b"".join(pieces)
