"""Writes TensorBoard scalars without a background thread, since torch's own writer hangs on a full disk."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


class ScalarLog:
    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(exist_ok=True)
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        # A start marker makes TensorBoard drop what a killed run logged after its last save.
        start = Event(wall_time=time.time(), step=first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._append([Event(wall_time=time.time(), file_version="brain.Event:2"), start])

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._append([Event(wall_time=time.time(), step=step, summary=Summary(value=values))])

    def _append(self, events: Iterable[Event]) -> None:
        with self.path.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())
