"""Text in any encoding and with any line ends, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from koil.io._limits import BLOCK_BYTES, MAX_LINE_BYTES
from koil.io._rows import Chunk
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
        self._n_blocks = 1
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
        self._n_blocks = min(1 + n_columns // 100, MAX_LINE_BYTES // BLOCK_BYTES)

    @property
    def was_cut(self) -> bool:
        return self._source.was_cut

    def skip_blank(self) -> bool:
        """Pass over blank lines, and return whether any other follows."""
        while block := self.take()[0]:
            if text := block.lstrip(b" \t\n"):
                self.put_back(block[block.rfind(b"\n", 0, -len(text)) + 1 :])
                return True
        return False

    def peek(self, comment: str = "") -> str:
        """Return the next line that is not blank or a comment, and leave it unread."""
        pattern = re.compile(rf"(?m)^[ \t]*+([^\s{comment}].*)".encode())
        seen, line = b"", None
        while not line and len(seen) < 4 * MAX_LINE_BYTES and (block := self.take()[0]):
            seen += block
            line = pattern.search(block)
        self.put_back(seen)
        return line[1].decode() if line else ""

    def filled(
        self,
        *,
        comment: str = "",
        padding: str = " \t\v\f",
        clean: Callable[[bytes], bytes] = bytes,
    ) -> Iterator[Chunk]:
        """Yield the lines that are not blank or comments, trimmed, as one column."""
        while True:
            block, first = self.take()
            if not block:
                return
            if (block := clean(block)).isspace():
                continue
            texts = pc.ascii_trim(split_lines(block), padding + "\n")
            keep = pc.binary_length(texts).to_numpy() > 0
            if comment:
                keep &= ~pc.starts_with(texts, comment).to_numpy(zero_copy_only=False)
            if keep.any():
                yield Chunk.of([texts], first + np.arange(len(keep))).where(keep)

    def put_back(self, block: bytes) -> None:
        self._held = block + self._held
        self.number -= _count_lines(block)

    def _read_blocks(self) -> Iterator[bytes]:
        partial = bytearray()
        after_return = is_skipping = False
        for data in self._read_utf8():
            # A carriage return ends its line at once: a line feed may never follow.
            if after_return:
                data = data.removeprefix(b"\n")
            after_return = data.endswith(b"\r")
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            line_end = data.find(b"\n") if b"\n" in data else len(data)
            if len(partial) + line_end > MAX_LINE_BYTES and not is_skipping:
                reason = (
                    f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes."
                )
                self.report.bad_row(self.report.error(reason, self._n_decoded + 1))
                is_skipping = True
                partial.clear()
            if is_skipping:
                data = data[line_end:]
                is_skipping = not data
            end = data.rfind(b"\n") + 1
            if end:
                yield self._clean(b"".join([partial, memoryview(data)[:end]]))
                partial.clear()
            partial += data[end:]
        last = bytes(partial).removesuffix(_END_OF_FILE_MARK)
        if last and not self.was_cut:
            yield self._clean(last + b"\n")

    def _read_utf8(self) -> Iterator[bytes]:
        if self._encoding is None:
            yield from iter(lambda: self._source.read(self._n_blocks), b"")
            return
        decoder = codecs.getincrementaldecoder(self._encoding)()
        while True:
            data = self._source.read(self._n_blocks)
            try:
                if text := decoder.decode(data, final=not (data or self.was_cut)):
                    yield text.encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    good = error.object[: error.start]
                    yield good.decode(self._encoding, "ignore").encode()
                raise self.report.error(
                    f"the text is not valid {self._encoding}. Name its encoding with "
                    "`encoding=`.",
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
                "another encoding, name that with `encoding=`.",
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


def text_of(lines: pa.Array) -> pa.Buffer:
    """View an array of texts as their bytes, end to end."""
    offsets = np.frombuffer(lines.buffers()[1], np.int32)[lines.offset :]
    return lines.buffers()[2][offsets[0] : offsets[len(lines)]]


def _count_lines(block: bytes) -> int:
    # Several times as fast as bytes.count.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _detect_encoding(head: bytes) -> str | None:
    return next((name for s, name in _SIGNATURES.items() if re.match(s, head)), None)


def _as_windows_1252(match: re.Match[str]) -> str:
    byte = match[0].encode(errors="surrogateescape")
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1")
