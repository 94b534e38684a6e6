"""Reading TFRecord files of `tf.train.Example`, without TensorFlow."""

import math
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import IO, Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError
from google_crc32c import value as crc32c

# A protobuf map is a repeated key and value on the wire, which is all that a reader needs.
_SCHEMA = """
name: "example.proto"
message_type { name: "Bytes"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature"
  field { name: "bytes" number: 1 type_name: "Bytes" }
  field { name: "floats" number: 2 type_name: "Floats" }
  field { name: "ints" number: 3 type_name: "Ints" } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "feature" number: 2 type_name: "Feature" } }
message_type { name: "Features"
  field { name: "entries" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


def starts_with_record(start: bytes) -> bool:
    """Tell whether these first bytes of a file are a record's length and its checksum."""
    return start[8:12] == _masked_crc(start[:8])


def read_examples(file: IO[bytes], is_wanted: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
    """Yield a row for each record. A feature that is not wanted is left undecoded, as True."""
    number = 0
    while header := file.read(12):
        number += 1
        length = int.from_bytes(_checked(header, 8, number), "little")
        try:
            example = _example_class().FromString(_checked(file.read(length + 4), length, number))
        except DecodeError:
            raise OSError(f"record {number} is not a tf.train.Example") from None
        entries = example.features.entries
        yield {each.key: _value(each.feature) if is_wanted(each.key) else True for each in entries}


def _value(feature: Any) -> Any:
    """A list of one value is that value."""
    # The shortest text of a float32 is what was written: 0.7, and not 0.699999988.
    floats = [float(str(np.float32(n))) for n in feature.floats.value]
    numbers = [n if math.isfinite(n) else None for n in floats]
    values = [*map(_text, feature.bytes.value), *numbers, *feature.ints.value]
    return values[0] if len(values) == 1 else values or None


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _checked(block: bytes, length: int, number: int) -> bytes:
    """The block's first `length` bytes, if the masked CRC that follows them is right."""
    if block[length:] != _masked_crc(block[:length]):
        raise OSError(f"record {number} is cut short or damaged")
    return block[:length]


def _masked_crc(block: bytes) -> bytes:
    crc = crc32c(block)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@cache
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
