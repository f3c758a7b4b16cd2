"""A model file as a dict of named sections, each of plain values and arrays."""

import os
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TypeVar

import numpy as np

from koil._core.arrays import check_memory
from koil._core.state import State
from koil._matrices import Matrix, is_sparse
from koil._parameters import check_integer
from koil._persistence import container
from koil._persistence.disk import FilePath
from koil._persistence.values import Packer, Unpacker

Built = TypeVar("Built")

# What buffers reserve while still empty: room for this many vectors, and matrices
# of them against each other.
_FIRST_VECTORS = 256
_FIRST_MATRICES = 2**20


class TooNewError(ValueError):
    """A file uses what this release lacks; the argument names it, as "the kind 'x'"."""


def encode_unsealed(sections: State) -> list[bytes]:
    """The bytes of a file but for its checksum. They share nothing with a model."""
    packer = Packer()
    try:
        encoded = {name: packer.pack(part, name) for name, part in sections.items()}
    except RecursionError:
        raise TypeError("Cannot save a plug-in that contains itself.") from None
    document = {
        "koil": import_module("koil").__version__,
        "learner": sections["learner"]["class"] if "learner" in sections else None,
        "sections": encoded,
    }
    return container.pack(document, packer.arrays)


def encode_sections(sections: State) -> list[bytes]:
    chunks = encode_unsealed(sections)
    return [*chunks, container.checksum_of(chunks)]


def read_sections(
    path: FilePath, build: Callable[[State], Built], *, max_memory: int | None = None
) -> Built:
    """What `build` makes of a file's sections, once they are in today's format.

    Whatever is wrong with the file, also if `build` finds it, is a ValueError.
    """
    from koil._persistence.migrations import migrate

    path = os.fsdecode(path)
    if max_memory is not None:
        check_integer("max_memory", max_memory)
    try:
        with open(path, "rb") as file:
            format, document, arrays = container.unpack(file)
        sections = migrate(Unpacker(arrays).unpack(document), format)
        _check_footprint(sections.get("learner"), len(arrays), max_memory)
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


def _check_footprint(
    learner: State | None, n_bytes: int, max_memory: int | None
) -> None:
    """Refuse a file with this learner section and this many bytes of arrays."""
    # Real sparse models take up to some hundreds of times the size of their files.
    limit = 2**31 + 1024 * n_bytes if max_memory is None else max_memory
    needed = 4 * n_bytes + (0 if learner is None else _estimate_bytes(learner))
    if needed > limit:
        raise ValueError(
            f"The model would take about {needed:,} bytes of memory, over the limit "
            f"of {limit:,}. If that is expected, pass a larger max_memory to koil.load."
        )
    check_memory(needed, "The model")


def _estimate_bytes(learner: State) -> int:
    """What a learner needs beyond a few copies of its arrays.

    A file can ask for much in few bytes: by its width, by its number of kernels, and
    by sparse vectors, which the core spreads out for speed.
    """
    kernels = learner["settings"].get("kernels", [None])
    n_kernels = 16 if kernels is None else len(kernels)
    per_feature = 4 if learner["sparse"] else 16 * _FIRST_VECTORS
    total = n_kernels * (_FIRST_MATRICES + per_feature * int(learner["n_features"]))
    for matrix in _sparse_matrices(learner["state"]):
        n_vectors = max(matrix.shape[0], _FIRST_VECTORS)
        longest = int(np.diff(matrix.indptr).max(initial=0))
        total += 24 * n_vectors * (len(np.unique(matrix.indices)) + longest)
    return total


def _sparse_matrices(value: object) -> Iterator[Matrix]:
    if is_sparse(value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sparse_matrices(item)
