"""Text in any encoding and with any line ends, as blocks of whole UTF-8 lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from koil._records import InputError
from koil.io._chunks import LineNumbers
from koil.io._source import Source

MAX_LINE_BYTES = 4 * 2**20
SAVE_AS_JSON_LINES = "save the array as JSON Lines, with one object on each line."
# Read by both the engine of Python and that of pyarrow.
NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan))"

_END_OF_FILE_MARK = b"\x1a"  # DOS tools still append it.
# For the bytes that are not UTF-8, as "surrogateescape" leaves them.
_WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte)
    for byte in range(0x80, 0x100)
}


class Lines:
    """The text of a source. Each block ends with a line feed, the only line end."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.report = source.report
        self.number = 1  # Of the next line.
        self.n_blocks = 1  # How many of the source's go into one.
        self._source = source
        # JSON's rule tells UTF-16 and UTF-32 from UTF-8 in any text, marked or not.
        family = json.detect_encoding(source.head)
        self._encoding = encoding or (None if "utf-8" in family else family)
        self._blocks = self._read_blocks()
        self._held = b""

    @property
    def was_cut(self) -> bool:
        return self._source.was_cut

    def take(self) -> tuple[bytes, int]:
        """Return the next block (empty at the end) and the number of its first line."""
        block, self._held = self._held or next(self._blocks, b""), b""
        first = self.number
        self.number += _count_lines(block)
        return block, first

    def put_back(self, block: bytes) -> None:
        self._held = block + self._held
        self.number -= _count_lines(block)

    def __iter__(self) -> Iterator[tuple[bytes, int]]:
        while (taken := self.take())[0]:
            yield taken

    def skip_blank(self) -> bool:
        """Pass over blank lines, and return whether any other follows."""
        for block, _ in self:
            if text := block.lstrip(b" \t\n"):
                self.put_back(block[block.rfind(b"\n", 0, -len(text)) + 1 :])
                return True
        return False

    def peek(self, comment: str = "") -> str:
        """Return the next line that is not blank or a comment, and leave it unread."""
        pattern = re.compile(rf"(?m)^[ \t]*+([^\s{comment}].*)".encode())
        seen, line = bytearray(), None
        for block, _ in self:
            seen += block
            if (line := pattern.search(block)) or len(seen) > 4 * MAX_LINE_BYTES:
                break
        self.put_back(bytes(seen))
        return line[1].decode() if line else ""

    def filled(
        self,
        *,
        comment: str = "",
        padding: str = " \t\v\f",
        clean: Callable[[bytes], bytes] = bytes,
    ) -> Iterator[tuple[pa.Array, LineNumbers]]:
        """Yield the lines but for blanks and comments, trimmed, and their numbers."""
        import pyarrow.compute as pc  # CSV and JSON do without, and so start sooner.

        for block, first in self:
            if (block := clean(block)).isspace():
                continue
            offsets = np.append(0, line_ends(block) + 1).astype(np.int32)
            texts = pa.StringArray.from_buffers(
                len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block)
            )
            texts = pc.ascii_trim(texts, padding + "\n")
            keep = pc.binary_length(texts).to_numpy() > 0
            if comment:
                keep &= ~pc.starts_with(texts, comment).to_numpy(zero_copy_only=False)
            if keep.any():
                yield texts.filter(keep), first + np.flatnonzero(keep)

    def _read_blocks(self) -> Iterator[bytes]:
        partial = bytearray()
        after_return = is_skipping = False
        for data in self._read_utf8():
            # A carriage return ends its line at once: a line feed may never follow.
            if after_return:
                data = data.removeprefix(b"\n")
            after_return = data.endswith(b"\r")
            if b"\r" in data:
                data = _with_line_feeds(data)
            line_end = data.find(b"\n") if b"\n" in data else len(data)
            if len(partial) + line_end > MAX_LINE_BYTES and not is_skipping:
                self.report.bad_row(self._too_long())
                is_skipping = True
                partial.clear()
            if is_skipping:
                data = data[line_end:]
                is_skipping = not data
            if end := data.rfind(b"\n") + 1:
                yield self._as_utf8(b"".join([partial, memoryview(data)[:end]]))
                partial.clear()
            partial += data[end:]
        last = bytes(partial).removesuffix(_END_OF_FILE_MARK)
        if last and not self.was_cut:
            yield self._as_utf8(last + b"\n")

    def _too_long(self) -> InputError:
        reason = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes."
        if self.number == 1 and re.match(rb"\W*[{[]", self._source.head):
            reason += f" If this is one JSON document, {SAVE_AS_JSON_LINES}"
        return self.report.error(reason, self.number)

    def _read_utf8(self) -> Iterator[bytes]:
        blocks = iter(lambda: self._source.read(self.n_blocks), b"")
        if self._encoding is None:
            yield from blocks
            return
        decoder = codecs.getincrementaldecoder(self._encoding)()
        try:
            yield from (text.encode() for text in map(decoder.decode, blocks) if text)
            yield decoder.decode(b"", final=not self.was_cut).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                yield (
                    error.object[: error.start]
                    .decode(self._encoding, "ignore")
                    .encode()
                )
            raise self.report.error(
                f"the text is not valid {self._encoding}. Name its encoding with "
                "`encoding=`.",
                self.number,
            ) from error

    def _as_utf8(self, block: bytes) -> bytes:
        if block.isascii():
            return block
        try:
            block.decode()
        except UnicodeDecodeError as error:
            self.report.warn(
                "the text is not UTF-8, so it is read as Windows-1252. If it is in "
                "another encoding, name that with `encoding=`.",
                self.number + block.count(b"\n", 0, error.start),
            )
            text = block.decode(errors="surrogateescape")
            block = text.translate(_WINDOWS_1252).encode()
        # Files that were joined have byte-order marks past their start too.
        return block.replace(codecs.BOM_UTF8, b"")


def line_ends(block: bytes) -> LineNumbers:
    return np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))


def _count_lines(block: bytes) -> int:
    # Several times as fast as bytes.count, and without the GIL.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _with_line_feeds(data: bytes) -> bytes:
    # Deleting one byte is much quicker than replacing two, and usually the same.
    codes = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(codes == ord("\r"))
    if (codes.take(returns + 1, mode="clip") == ord("\n")).all():
        return data.replace(b"\r", b"")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    import pyarrow.compute as pc

    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))
