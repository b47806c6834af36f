"""Bytes from a pipe, which can be read only once and may never end."""

import threading
import time
from contextlib import suppress
from queue import Empty, Queue
from typing import IO

CHUNK_BYTES, MOST_CHUNKS = 2**15, 256


class Pipe:
    """A thread keeps reading, so that a recorder is not held up while a model loads, and `stop` never has to wait."""

    def __init__(self, file: IO[bytes]) -> None:
        """`file` should be unbuffered, so that a read returns what has come."""
        self.began: float | None = None  # when the first bytes came
        self.stopped = self._ended = False
        self._chunks: Queue[bytes | OSError] = Queue(MOST_CHUNKS)
        self._held = b""
        threading.Thread(target=self._fill, args=[file], daemon=True).start()

    def _fill(self, file: IO[bytes]) -> None:
        try:
            while not self.stopped and (chunk := file.read(CHUNK_BYTES)):
                self.began = self.began or time.time()
                self._chunks.put(chunk)
            self._chunks.put(b"")
        except OSError as error:
            self._chunks.put(error)

    def stop(self) -> None:
        """Ends the stream after what has come. A signal handler or another thread may call it."""
        self.stopped = True

    def peek(self, size: int) -> bytes:
        """Waits for `size` bytes; fewer means that is all."""
        while len(self._held) < size and not self._ended:
            with suppress(Empty):
                chunk = b"" if self.stopped and self._chunks.empty() else self._chunks.get(timeout=0.1)
                if isinstance(chunk, OSError):
                    self._ended = True
                    raise chunk
                self._held, self._ended = self._held + chunk, not chunk
        return self._held[:size]

    def read(self, size: int) -> bytes:
        """Waits only for the first byte."""
        self.peek(min(size, 1))
        taken, self._held = self._held[:size], self._held[size:]
        return taken
