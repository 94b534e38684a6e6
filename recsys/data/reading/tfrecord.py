"""Reading TFRecord files of `tf.train.Example`, without TensorFlow."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import IO, Any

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


def read_examples(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """One row a record. A list of one value is that value."""
    number = 0
    while header := file.read(12):
        number += 1
        length = int.from_bytes(_checked(header, 8, number), "little")
        try:
            example = _example_class().FromString(_checked(file.read(length + 4), length, number))
        except DecodeError:
            raise OSError(f"record {number} is not a tf.train.Example") from None
        row = {}
        for entry in example.features.entries:
            lists = entry.feature
            values = [*map(bytes.decode, lists.bytes.value), *lists.floats.value, *lists.ints.value]
            row[entry.key] = values[0] if len(values) == 1 else values or None
        yield row


def _checked(block: bytes, length: int, number: int) -> bytes:
    """The block's first `length` bytes, if the masked CRC that follows them is right."""
    crc = crc32c(block[:length])
    if block[length:] != struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF):
        raise OSError(f"record {number} is cut short or damaged")
    return block[:length]


@cache
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
