"""A model file as a dict of named sections, each of plain values and arrays."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar

from koil._parameters import check_integer
from koil._persistence import container
from koil._persistence.atomic import write_atomically
from koil._persistence.footprint import check_footprint
from koil._persistence.migrations import migrate
from koil._persistence.values import Decoder, Encoder

Sections = dict[str, Any]
Built = TypeVar("Built")


class TooNewError(ValueError):
    """A file uses what this release lacks; the argument names it, as "the kind 'x'"."""


def encode_sections(sections: Mapping[str, Any]) -> list[bytes]:
    """The bytes of a file, for `write_atomically`. They share nothing with a model."""
    encoder = Encoder()
    try:
        encoded = {name: encoder.encode(part, name) for name, part in sections.items()}
    except RecursionError:
        raise TypeError("Cannot save a plug-in that contains itself.") from None
    document = {
        "koil": import_module("koil").__version__,
        "learner": sections["learner"]["class"] if "learner" in sections else None,
        "sections": encoded,
    }
    return container.pack(document, encoder.arrays)


def write_sections(path: str | os.PathLike[str], sections: Mapping[str, Any]) -> None:
    write_atomically(path, encode_sections(sections))


def read_sections(
    path: str | os.PathLike[str],
    build: Callable[[Sections], Built],
    *,
    max_memory: int | None = None,
) -> Built:
    """What `build` makes of a file's sections, once they are in today's format.

    Whatever is wrong with the file, also if `build` finds it, is a ValueError.
    """
    path = os.fsdecode(path)
    if max_memory is not None:
        check_integer("max_memory", max_memory)
    with open(path, "rb") as file:
        try:
            format, document, arrays = container.unpack(file)
            sections = migrate(Decoder(arrays).decode(document), format)
            check_footprint(sections.get("learner"), len(arrays), max_memory)
            return build(sections)
        except OSError:
            raise
        except TooNewError as error:
            raise ValueError(
                f"Cannot load {path}. The file uses {error}, which this release of "
                "koil does not have. It may be newer (it was saved by koil "
                f"{document.get('koil')}); upgrade koil."
            ) from None
        except (ValueError, MemoryError) as error:
            raise ValueError(f"Cannot load {path}. {error}") from error
        except Exception as error:
            # The fields reach learners and plug-ins, which fail each in their own way.
            raise ValueError(
                f"Cannot load {path}. The model in it is damaged, or does not fit its "
                f"plug-ins ({type(error).__name__}: {error})."
            ) from error
