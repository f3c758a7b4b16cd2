"""Text in any encoding and with any line ends, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from koil.io._limits import BLOCK_BYTES, MAX_LINE_BYTES
from koil.io._source import Source

_SIGNATURES = {
    rb"\xff\xfe\0\0|[^\0]\0\0\0": "utf-32-le",
    rb"\0\0\xfe\xff|\0\0\0[^\0]": "utf-32-be",
    rb"\xff\xfe|([^\0]\0){2}": "utf-16-le",
    rb"\xfe\xff|(\0[^\0]){2}": "utf-16-be",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_END_OF_FILE_MARK = b"\x1a"  # DOS tools still append it.


class Lines:
    """The text of a source. Each block ends with a line feed, the only line end."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.report = source.report
        self.number = 1  # Of the next line.
        self._source = source
        self._encoding = encoding or _detect_encoding(source.head)
        self._n_decoded = 0
        self._blocks = self._read_blocks()
        self._held = b""

    def take(self) -> tuple[bytes, int]:
        """Return the next block (empty at the end) and the number of its first line."""
        block, self._held = self._held or next(self._blocks, b""), b""
        first = self.number
        self.number += _count_lines(block)
        return block, first

    def widen_blocks(self, n_columns: int) -> None:
        """Spread the fixed cost that each column has in a block over more rows."""
        factor = min(1 + n_columns // 100, MAX_LINE_BYTES // BLOCK_BYTES)
        self._source.block_bytes *= factor

    def put_back(self, block: bytes) -> None:
        self._held = block + self._held
        self.number -= _count_lines(block)

    def _read_blocks(self) -> Iterator[bytes]:
        partial = bytearray()
        after_return = False
        for data in self._read_utf8():
            # A carriage return ends its line at once: a line feed may never follow.
            if after_return:
                data = data.removeprefix(b"\n")
            after_return = data.endswith(b"\r")
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = data.rfind(b"\n") + 1
            if len(partial) + (data.find(b"\n") if end else len(data)) > MAX_LINE_BYTES:
                raise self.report.error(
                    f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes.",
                    self._n_decoded + 1,
                )
            if end:
                yield self._clean(b"".join([partial, memoryview(data)[:end]]))
                partial.clear()
            partial += data[end:]
        if last := bytes(partial).removesuffix(_END_OF_FILE_MARK):
            yield self._clean(last + b"\n")

    def _read_utf8(self) -> Iterator[bytes]:
        if self._encoding is None:
            yield from iter(self._source.read, b"")
            return
        decoder = codecs.getincrementaldecoder(self._encoding)()
        while True:
            data = self._source.read()
            try:
                if text := decoder.decode(data, final=not data):
                    yield text.encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    good = error.object[: error.start]
                    yield good.decode(self._encoding, "ignore").encode()
                raise self.report.error(
                    f"the text is not valid {self._encoding}. Name its encoding with "
                    "--encoding.",
                    self._n_decoded + 1,
                ) from error
            if not data:
                return

    def _clean(self, block: bytes) -> bytes:
        if not block.isascii():
            # Files that were joined have byte-order marks past their start too.
            block = self._mend_encoding(block).replace(codecs.BOM_UTF8, b"")
        self._n_decoded += _count_lines(block)
        return block

    def _mend_encoding(self, block: bytes) -> bytes:
        try:
            block.decode()
        except UnicodeDecodeError as error:
            self.report.warn(
                "the text is not UTF-8, so it is read as Windows-1252. If it is in "
                "another encoding, name that with --encoding.",
                self._n_decoded + 1 + block.count(b"\n", 0, error.start),
            )
            text = block.decode(errors="surrogateescape")
            return _UNDECODED.sub(_as_windows_1252, text).encode()
        return block


def split_lines(block: bytes) -> pa.Array:
    """View a block as an array of its lines, each with its line feed."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    return pa.StringArray.from_buffers(
        len(ends), pa.py_buffer(offsets), pa.py_buffer(block)
    )


def _count_lines(block: bytes) -> int:
    # Several times as fast as bytes.count.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _detect_encoding(head: bytes) -> str | None:
    return next((name for s, name in _SIGNATURES.items() if re.match(s, head)), None)


def _as_windows_1252(match: re.Match[str]) -> str:
    byte = match[0].encode(errors="surrogateescape")
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1")
