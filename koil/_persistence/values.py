"""Python values to and from JSON and array bytes, by a closed list of types.

What JSON lacks becomes an object whose key "$" names the type. Types are matched
exactly, because a subclass would come back as its parent.
"""

import math
import re
from collections import Counter, OrderedDict, deque
from inspect import isroutine
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._matrices import Matrix, is_sparse
from koil._parameters import ParameterError
from koil._plugins import MissingPluginError, Registry
from koil._plugins import kernel_registry as kernels
from koil._plugins import policy_registry as policies

Value = Any  # of a type on the list, or its JSON; which one shows only at run time

TAG = "$"

_COLLECTIONS = {cls.__name__: cls for cls in (tuple, set, frozenset)}
_MAPPINGS = {cls.__name__: cls for cls in (dict, OrderedDict, Counter)}
_SPARSE = "csr_array", "csr_matrix"
_REGISTRIES: dict[str, Registry[Value]] = {"kernel": kernels, "policy": policies}
# Those whose state holds no position, which NumPy would follow unchecked.
_BIT_GENERATORS = {
    cls.__name__: cls for cls in (np.random.PCG64, np.random.PCG64DXSM, np.random.SFC64)
}
# The others, with where that position is and its largest value.
_BUFFERED_GENERATORS = {
    "MT19937": (np.random.MT19937, lambda state: state["state"]["pos"], 624),
    "Philox": (np.random.Philox, lambda state: state["buffer_pos"], 4),
}
_DTYPE = re.compile(
    r"\|[biu]1|<[iuf][248]|<c(8|16)|(\|S|<U)[1-9]\d*|<[Mm]8(\[[a-zA-Z]+\])?"
)


class Packer:
    """Turns values into JSON, and gathers the bytes of their arrays."""

    def __init__(self) -> None:
        self.arrays: list[bytes] = []
        self._offset = 0

    def pack(self, value: Value, where: str) -> Value:
        """`where` names the value in errors."""
        cls, name = type(value), type(value).__name__
        if value is None or cls in (bool, int, str):
            return value
        if cls is float:
            return value if math.isfinite(value) else {TAG: name, "text": repr(value)}
        if (
            cls is list
            and set(map(type, value)) == {float}
            and math.isfinite(sum(value))
        ):
            return list(value)  # at once, as requests wait while a model is packed
        if cls is list:
            return [self.pack(item, f"{where}[{i}]") for i, item in enumerate(value)]
        if cls is dict and TAG not in value and all(type(key) is str for key in value):
            return {k: self.pack(v, f"{where}.{k}") for k, v in value.items()}
        tag, fields = self._take_apart(value, where)
        return {TAG: tag} | {k: self.pack(v, where) for k, v in fields.items()}

    def _take_apart(self, value: Value, where: str) -> tuple[str, dict[str, Value]]:
        cls, name = type(value), type(value).__name__
        if cls in _COLLECTIONS.values():
            return name, {"items": list(value)}
        if cls in _MAPPINGS.values():
            return name, {"keys": list(value), "values": list(value.values())}
        if cls is deque:
            return name, {"items": list(value), "maxlen": value.maxlen}
        if cls is bytes:
            return name, {"hex": value.hex()}
        if cls in (np.ndarray, np.memmap):
            return self._take_array_apart(value, where)
        if isinstance(value, np.generic):
            return "scalar", {"array": np.asarray(value)}
        if is_sparse(value) and name in _SPARSE and cls is _sparse_class(name):
            parts = {key: getattr(value, key) for key in ("data", "indices", "indptr")}
            return name, {"shape": [int(n) for n in value.shape], **parts}
        if cls is np.random.Generator:
            return name, {"state": value.bit_generator.state}
        if cls is np.random.RandomState:
            return name, {"state": value.get_state(legacy=False)}
        for kind, registry in _REGISTRIES.items():
            if isinstance(value, registry.base):
                return kind, _describe_plugin(value, registry)
        if callable(value):
            raise TypeError(
                f"Cannot save {where}: {value!r} is code, and a model file holds none. "
                "To save a kernel, make it a subclass of koil.kernels.Kernel and name "
                "it with @register_kernel."
            )
        raise TypeError(
            f"Cannot save {where}: a model file cannot hold {cls.__module__}.{name}. "
            "Use numbers, strings, arrays, lists or dicts; a plug-in can convert its "
            "state to them in __getstate__ and back in __setstate__."
        )

    def _take_array_apart(
        self, array: NDArray[np.generic], where: str
    ) -> tuple[str, dict[str, Value]]:
        shape = list(array.shape)
        if array.dtype.kind in "OT":
            return "objects", {"shape": shape, "items": array.ravel().tolist()}
        dtype = array.dtype.newbyteorder("<")
        if not _DTYPE.fullmatch(dtype.str):
            raise TypeError(
                f"Cannot save {where}: a model file cannot hold arrays of {dtype}."
            )
        self.arrays.append(array.astype(dtype, copy=False).tobytes())
        start, self._offset = self._offset, self._offset + array.nbytes
        return "array", {"dtype": dtype.str, "shape": shape, "offset": start}


class Unpacker:
    """Undoes `Packer`. No value takes much more memory than it does in the file."""

    def __init__(self, arrays: memoryview) -> None:
        self._arrays = arrays
        self._unread = len(arrays)

    def unpack(self, node: Value) -> Value:
        if isinstance(node, list):
            return [self.unpack(item) for item in node]
        if not isinstance(node, dict):
            return node
        fields = {key: self.unpack(value) for key, value in node.items()}
        return self._put_together(fields) if TAG in fields else fields

    def _put_together(self, fields: dict[str, Value]) -> Value:
        match fields:
            case {"$": "float", "text": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"$": str(tag), "items": list(items)} if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](items)
            case {"$": str(tag), "keys": list(keys), "values": list(values)} if (
                tag in _MAPPINGS
            ):
                return _MAPPINGS[tag](dict(zip(keys, values, strict=True)))
            case {"$": "deque", "items": list(items), "maxlen": maxlen}:
                return deque(items, maxlen)
            case {"$": "bytes", "hex": str(digits)}:
                return bytes.fromhex(digits)
            case {"$": "array", "dtype": str(code), "shape": shape, "offset": int(at)}:
                return self._read_array(code, _check_shape(shape), at)
            case {"$": "objects", "shape": shape, "items": list(items)}:
                return np.fromiter(items, object).reshape(_check_shape(shape))
            case {"$": "scalar", "array": np.ndarray(ndim=0) as array}:
                return array[()]
            case {"$": str(tag), "shape": shape} if tag in _SPARSE:
                parts = fields["data"], fields["indices"], fields["indptr"]
                return _make_sparse(tag, _check_shape(shape), *parts)
            case {"$": "Generator" | "RandomState" as tag, "state": dict(state)}:
                return _make_generator(tag, state)
            case {"$": "kernel" | "policy" as kind, "name": str(name)}:
                parameters, state = fields["parameters"], fields["state"]
                return _make_plugin(_REGISTRIES[kind], name, parameters, state)
        raise ValueError(f"A value of type {fields[TAG]!r} is malformed or unknown.")

    def _read_array(
        self, code: str, shape: list[int], offset: int
    ) -> NDArray[np.generic]:
        if not _DTYPE.fullmatch(code):
            raise ValueError(f"An array has the unknown element type {code!r}.")
        dtype = np.dtype(code)
        size = math.prod(shape) * dtype.itemsize
        self._unread -= size  # or many arrays could claim the same bytes
        if self._unread < 0 or not 0 <= offset <= len(self._arrays) - size:
            raise ValueError(f"An array of shape {shape} does not fit in the file.")
        raw = self._arrays[offset : offset + size]
        if dtype.kind in "bU":
            unit, largest = ("u1", 1) if dtype.kind == "b" else ("<u4", 0x10FFFF)
            if np.frombuffer(raw, unit).max(initial=0) > largest:
                raise ValueError(f"An array of {dtype} holds impossible values.")
        return np.frombuffer(raw, dtype).astype(dtype.newbyteorder("=")).reshape(shape)


def _check_shape(shape: Value) -> list[int]:
    if not (
        isinstance(shape, list)
        and len(shape) <= 32
        and all(type(n) is int and 0 <= n < 2**63 for n in shape)
    ):
        raise ValueError(f"An array has the impossible shape {shape!r}.")
    return shape


def _sparse_class(name: str) -> type:
    import scipy.sparse  # slow, and few models need it

    return getattr(scipy.sparse, name)


def _make_sparse(
    tag: str, shape: list[int], data: Value, indices: Value, indptr: Value
) -> Matrix:
    # SciPy's own check lets some through, and its routines then read out of bounds.
    n_rows, n_columns = shape
    if not (
        all(isinstance(part, np.ndarray) for part in (data, indices, indptr))
        and data.dtype.kind in "biufc"
        and indices.dtype.kind == indptr.dtype.kind == "i"
        and indptr.shape == (n_rows + 1,)
        and data.shape == indices.shape == (indptr[-1],)
        and indptr[0] == 0
        and (indptr[:-1] <= indptr[1:]).all()
        and ((indices >= 0) & (indices < n_columns)).all()
    ):
        raise ValueError("The parts of a sparse matrix do not fit together.")
    return _sparse_class(tag)((data, indices, indptr), shape=(n_rows, n_columns))


def _make_generator(tag: str, state: dict[str, Value]) -> Value:
    name = state["bit_generator"]
    if name in _BUFFERED_GENERATORS:
        cls, find_position, last = _BUFFERED_GENERATORS[name]
        if not 0 <= find_position(state) <= last:
            raise ValueError(f"The state of a {name} generator is impossible.")
        bits = cls(0)
    else:
        bits = _BIT_GENERATORS[name](0)
    if tag == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy


def _describe_plugin(plugin: Value, registry: Registry[Value]) -> dict[str, Value]:
    name = registry.name_of(type(plugin))
    if name is None:
        raise TypeError(
            f"Cannot save the {registry.kind} {type(plugin).__name__}: it has no "
            f"registered name. Give the class one with @register_{registry.kind}."
        )
    parameters = plugin.get_params(deep=False) if hasattr(plugin, "get_params") else {}
    return {"name": name, "parameters": parameters, "state": plugin.__getstate__()}


def _make_plugin(
    registry: Registry[Value], name: str, parameters: dict[str, Value], state: Value
) -> Value:
    try:
        cls = registry.find(name)
    except ParameterError:
        raise MissingPluginError(registry.kind, name) from None
    # __init__ supplies whatever the class has gained since the file was written.
    plugin = cls(**parameters)
    for key in state if isinstance(state, dict) else ():
        if isroutine(getattr(cls, str(key), None)):
            raise ValueError(f"The state of {name!r} would hide its method {key!r}.")
    if state is not None:
        plugin.__setstate__(state)
    return plugin
