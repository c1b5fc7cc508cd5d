"""Protobuf's length prefixes, which its Python library keeps private."""


def varint(value: int) -> bytes:
    """Encode a non-negative number, seven bits to a byte."""
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field_head(number: int, size: int) -> bytes:
    """Return what precedes `size` bytes of payload in the field with this number, which must be below 16."""
    return bytes([number << 3 | 2]) + varint(size)


def read_varint(data: bytes, at: int) -> tuple[int, int] | None:
    """Return the 32-bit length at this offset and the offset after it, or None if there is none."""
    value = 0
    for count, byte in enumerate(data[at : at + 5]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    return None
