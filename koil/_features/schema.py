"""How rows become features and labels: the part that is saved with a model."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

from koil._features import schema_format
from koil._features.fields import Field, Role
from koil._features.labels import Classes
from koil._features.layouts import SparseLayout, TableLayout
from koil._features.names import Names


@dataclass(repr=False)
class Schema:
    """How the columns of a file, a frame or a record become features, and its labels.

    Get one from `Reader.schema` or `Schema.from_dict`, and give it to `read` so that
    another file yields the same features.

    Attributes
    ----------
    version : int
        1 if categories are one-hot, and 2 if they are hashed, as `Detector` takes them.
    """

    _layout: TableLayout | SparseLayout
    _classes: Classes | None
    _missing: list[str] = field(default_factory=list)
    version: int = 1

    @property
    def label(self) -> str | None:
        """The name of the label column; None if there is none, as in LIBSVM."""
        return self._layout.label if isinstance(self._layout, TableLayout) else None

    @property
    def positive(self) -> str | None:
        """The label that is read as 1, or a list in words; None with no labels."""
        return None if self._classes is None else self._classes.positive

    @property
    def negative(self) -> str | None:
        """The label that is read as 0; None if it is any other, or not yet seen."""
        return None if self._classes is None else self._classes.negative

    @property
    def n_features(self) -> int:
        """The width of every batch."""
        if isinstance(self._layout, SparseLayout):
            return self._layout.width
        return sum(column.width for column in self._layout.columns)

    @property
    def feature_names(self) -> list[str] | None:
        """A name for each feature; None for LIBSVM."""
        if isinstance(self._layout, SparseLayout):
            return None
        return [name for c in self._layout.columns for name in c.feature_names]

    @property
    def names(self) -> list[str]:
        """The columns that it was learned from, used or not, but for the label."""
        return list(self.kinds)

    @property
    def kinds(self) -> dict[str, str]:
        """How each of `names` is read, in a word or two."""
        layout = self._layout
        if isinstance(layout, SparseLayout):
            return {}
        used = {column.name: column.short_kind for column in layout.columns}
        return {n: used.get(n, "ignored") for n in layout.names if n != layout.label}

    @property
    def fields(self) -> list[Field]:
        """The runs of features that each column gives."""
        if isinstance(self._layout, SparseLayout):
            return [Field("features", Role.NUMBER, 0, self._layout.width)]
        fields, start = [], 0
        for column in self._layout.columns:
            for role, width in column.runs:
                fields.append(Field(column.name, role, start, width))
                start += width
        return fields

    def with_label(self, name: str | None, classes: Classes | None) -> Self:
        """Return a copy that reads labels by `classes`, from the column `name`."""
        layout = deepcopy(self._layout)
        if isinstance(layout, TableLayout):
            if (
                name is not None
                and (place := Names(layout.names).find(name)) is not None
            ):
                name = layout.names[place]
            if any(column.name == name for column in layout.columns):
                raise ValueError(f"The label column, {name!r}, is one of the features.")
            layout.label = name
            if name is not None and name not in layout.names:
                layout.names.append(name)
        return type(self)(layout, classes, list(self._missing), self.version)

    def describe(self) -> list[str]:
        """Return a line for each column that says how it is read."""
        layout = self._layout
        if isinstance(layout, SparseLayout):
            return [f"LIBSVM indices {layout.base} to {layout.base + layout.width - 1}"]
        lines = {column.name: column.describe() for column in layout.columns}
        return [
            lines[n]
            for n in (layout.names if self.version > 1 else lines)
            if n in lines
        ]

    def __repr__(self) -> str:
        return (
            f"<Schema: {self.n_features} features, label {self.label!r}, "
            f"positive {self.positive!r}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return a copy made of the types that JSON has."""
        return schema_format.dump(
            self._layout, self._classes, self._missing, self.version
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Rebuild a schema from the result of `to_dict`.

        Raises
        ------
        ValueError
            If `data` is damaged, or was written by a newer koil.
        """
        return cls(*schema_format.load(data))
