"""Find the data files in an archive or a folder."""

import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO, Any

from koil._features.names import printable
from koil._features.report import Reporter, listed
from koil.io import _compression

DAMAGE = (tarfile.TarError, zipfile.BadZipFile)

_SIGNATURES = {
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb"(?s).{257}ustar(\x00|  \x00)",
}
_HIDDEN = (".", "_")
_NOTES = re.compile(r"(?i)(readme|licen[cs]e)(\.txt)?|.*\.(md|pdf|names|html?|rst)")


def find_archive(head: bytes) -> str | None:
    return next((name for name, s in _SIGNATURES.items() if re.match(s, head)), None)


def open_lone_member(
    file: IO[bytes], kind: str, report: Reporter, closing: ExitStack
) -> tuple[IO[bytes], str, int]:
    """Return an archive's one data file, with its name and its size."""
    archive: Any
    try:
        if kind == "zip":
            archive = closing.enter_context(zipfile.ZipFile(file))
            members = [
                (m, m.filename, m.file_size) for m in archive.filelist if not m.is_dir()
            ]
        else:
            archive = closing.enter_context(tarfile.TarFile(fileobj=file))
            members = [(m, m.name, m.size) for m in archive if m.isfile()]
        names = [name for _, name, _ in members]
        if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(names):
            raise report.error("this is a spreadsheet or a document; save it as CSV.")
        data = [member for member in members if _is_data(PurePath(member[1]))]
        data = data or members
        if len(data) != 1:
            raise report.error(
                f"an archive must hold one data file, but this holds "
                f"{listed(names) or 'nothing'}. Unpack it."
            )
        member, name, size = data[0]
        opened = archive.open(member) if kind == "zip" else archive.extractfile(member)
        return closing.enter_context(opened), name, size
    # zipfile raises RuntimeError for a password, or for a method that it lacks.
    except (*DAMAGE, *_compression.DAMAGE, RuntimeError, UnicodeError) as error:
        reason = "it is encrypted" if "encrypted" in str(error) else str(error)
        raise report.error(
            f"the {kind} archive cannot be read ({printable(reason)})."
        ) from error


def data_files(folder: str) -> Iterator[str]:
    """Yield the paths of the data files in a folder, and in those inside it."""
    names = os.listdir(folder)
    if "_delta_log" in names or ".hoodie" in names:
        raise Reporter(printable(folder)).error(
            "this is a Delta or Hudi table, whose files also hold deleted rows. "
            "Export it as Parquet."
        )
    for name in names:
        if _is_data(PurePath(name)):
            path = os.path.join(folder, name)
            yield from data_files(path) if os.path.isdir(path) else [path]


def _is_data(path: PurePath) -> bool:
    is_hidden = any(p.startswith(_HIDDEN) and p != ".." for p in path.parts)
    return not is_hidden and not _NOTES.fullmatch(path.name)
