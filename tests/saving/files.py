"""Model files by docs/reference/saving.md alone, to test and to damage them."""

import hashlib
import json
import struct

MAGIC = b"\x89KOIL\r\n\x1a"


def take_apart(path):
    content = path.read_bytes()
    assert content[:8] == MAGIC
    _, text_size, arrays_size = struct.unpack("<3Q", content[8:32])
    assert len(content) == 32 + text_size + arrays_size + 32
    assert hashlib.sha256(content[:-32]).digest() == content[-32:]
    return json.loads(content[32 : 32 + text_size]), content[32 + text_size : -32]


def put_together(path, document, arrays, version=2):
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    body = MAGIC + struct.pack("<3Q", version, len(text), len(arrays)) + text + arrays
    path.write_bytes(body + hashlib.sha256(body).digest())


def learner_of(document):
    return document["sections"]["learner"]


def replace(document, trail, value):
    """Set the field that this sequence of keys leads to."""
    for key in trail[:-1]:
        document = document[key]
    document[trail[-1]] = value
