"""One agent's records, into a `.demo` file."""

from collections.abc import Sequence
from os import PathLike

from samesight.engine.actions import Actions
from samesight.engine.encoding import encode_record, sensor_encoders
from samesight.engine.records import Record
from samesight.engine.sensor import Sensor
from samesight.protocol.demo_writer import DemoWriter
from samesight.protocol.messages_pb2 import AgentInfoProto
from samesight.specs import ActionSpec


class Recorder:
    def __init__(self, path: str | PathLike[str], name: str, actions: ActionSpec, sensors: Sequence[Sensor]) -> None:
        self._writer: DemoWriter | None = DemoWriter(path, name, actions)
        self._encoders = sensor_encoders(sensors)

    def write(self, record: Record, led_to_it: Actions) -> None:
        if self._writer is not None:
            info = AgentInfoProto.FromString(b"".join(encode_record(record, self._encoders)))
            self._writer.write(info, *led_to_it)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()
