"""Side channels: small messages that ride along with steps. Both the trainer and the engine use these classes."""

import logging
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from uuid import UUID

from samesight.errors import ProtocolError, UnityEnvironmentException

logger = logging.getLogger(__name__)

_FRAME_HEAD = struct.Struct("<16si")


class OutgoingMessage:
    """A payload being written. Numbers are little-endian, and lists and strings follow their length."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def write_bool(self, b: bool) -> None:
        self.buffer += struct.pack("<?", b)

    def write_int32(self, i: int) -> None:
        self.buffer += struct.pack("<i", i)

    def write_float32(self, f: float) -> None:
        self.buffer += struct.pack("<f", f)

    def write_float32_list(self, float_list: Sequence[float]) -> None:
        self.buffer += struct.pack(f"<i{len(float_list)}f", len(float_list), *float_list)

    def write_string(self, s: str) -> None:
        """Write ASCII. Any other character becomes `?`, as it does in Unity."""
        encoded = s.encode("ascii", errors="replace")
        self.write_int32(len(encoded))
        self.buffer += encoded

    def set_raw_bytes(self, buffer: bytes | bytearray) -> None:
        """Replace everything written so far."""
        self.buffer = bytearray(buffer)


class IncomingMessage:
    """A payload being read. At its end each read gives the default; an item that is cut off is an error."""

    def __init__(self, buffer: bytes | bytearray, offset: int = 0) -> None:
        self.buffer = buffer
        self.offset = offset

    def read_bool(self, default_value: bool = False) -> bool:
        return default_value if self._at_end() else self._take(1) != b"\0"

    def read_int32(self, default_value: int = 0) -> int:
        return default_value if self._at_end() else struct.unpack("<i", self._take(4))[0]

    def read_float32(self, default_value: float = 0.0) -> float:
        return default_value if self._at_end() else struct.unpack("<f", self._take(4))[0]

    def read_float32_list(self, default_value: list[float] | None = None) -> list[float]:
        if self._at_end():
            return [] if default_value is None else default_value
        return [value for (value,) in struct.iter_unpack("<f", self._take(4 * self.read_int32()))]

    def read_string(self, default_value: str = "") -> str:
        return default_value if self._at_end() else self._take(self.read_int32()).decode(errors="replace")

    def get_raw_bytes(self) -> bytearray:
        """Return a copy of the whole payload, whatever has been read."""
        return bytearray(self.buffer)

    def _at_end(self) -> bool:
        return self.offset >= len(self.buffer)

    def _take(self, size: int) -> bytes | bytearray:
        left = len(self.buffer) - self.offset
        if not 0 <= size <= left:
            raise ProtocolError(
                f"A side-channel message has {left} bytes left where an item of {size} was expected. "
                "Read its items in the order, and with the types, that the other side wrote them."
            )
        self.offset += size
        return self.buffer[self.offset - size : self.offset]


class SideChannel(ABC):
    """One end of a channel. The other side must register a channel with the same id."""

    def __init__(self, channel_id: UUID) -> None:
        self._channel_id = channel_id
        self.message_queue: list[bytearray] = []

    @property
    def channel_id(self) -> UUID:
        return self._channel_id

    def queue_message_to_send(self, msg: OutgoingMessage) -> None:
        """Send a message with the next step or reset."""
        self.message_queue.append(msg.buffer)

    @abstractmethod
    def on_message_received(self, msg: IncomingMessage) -> None:
        """Handle one message from the other side."""


def pack_frames(frames: Iterable[tuple[UUID, bytes]]) -> bytes:
    """Join (channel id, payload) pairs into the bytes that travel. Ids are in .NET's byte order."""
    return b"".join(_FRAME_HEAD.pack(channel_id.bytes_le, len(payload)) + payload for channel_id, payload in frames)


def unpack_frames(data: bytes) -> list[tuple[UUID, bytes]]:
    frames = []
    end = 0
    while end < len(data):
        start = end + _FRAME_HEAD.size
        channel_id, size = _FRAME_HEAD.unpack_from(data, end) if start <= len(data) else (b"", -1)
        if not 0 <= size <= len(data) - start:
            raise ProtocolError(
                f"Side-channel data is cut off or damaged at byte {end} of {len(data)}. "
                "Check that the game uses an unmodified ML-Agents package."
            )
        end = start + size
        frames.append((UUID(bytes_le=channel_id), bytes(data[start:end])))
    return frames


class SideChannelManager:
    """Routes incoming frames to their channels, and gathers what the channels have queued."""

    _MAX_WARNINGS = 32

    def __init__(self, side_channels: Iterable[SideChannel] | None = None) -> None:
        self._channels: dict[UUID, SideChannel] = {}
        self._unknown: set[UUID] = set()
        for channel in side_channels or ():
            if channel.channel_id in self._channels:
                raise UnityEnvironmentException(
                    f"Two side channels have the id {channel.channel_id}. Give each its own."
                )
            self._channels[channel.channel_id] = channel

    def process_side_channel_message(self, data: bytes) -> None:
        for channel_id, payload in unpack_frames(data):
            if channel_id in self._channels:
                self._channels[channel_id].on_message_received(IncomingMessage(payload))
            elif channel_id not in self._unknown and len(self._unknown) < self._MAX_WARNINGS:
                self._unknown.add(channel_id)
                logger.warning("Ignoring messages on side channel %s, which is not registered here.", channel_id)

    def generate_side_channel_messages(self) -> bytes:
        """Return every queued message, and empty the queues."""
        frames: list[tuple[UUID, bytes]] = []
        for channel_id, channel in self._channels.items():
            frames += [(channel_id, bytes(payload)) for payload in channel.message_queue]
            channel.message_queue = []
        return pack_frames(frames)
