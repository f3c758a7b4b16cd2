"""What every run over a file needs: opening it for a pipeline, and checkpoints."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from koil._core.state import State
from koil._detector.pipeline import Pipeline
from koil._labels import identities, spellings
from koil._records import Hints, several
from koil.io import DIALECT_OPTIONS, Dialect, RawReader, Sources

_COLUMN_HINTS = ("categories", "words", "numbers", "ignore", "time", "keep_case")


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The options of `koil.io.read` that mean something to a pipeline."""

    dialect: Dialect = field(default_factory=Dialect)
    hints: Hints = field(default_factory=Hints)
    label: str | int | None = None
    id_column: str | int | None = None
    weight: str | int | None = None
    positive: object = None
    negative: object = None
    one_vs_rest: bool = False
    blank_is_negative: bool = False
    n_threads: int = 3  # The second reads ahead, and the third helps to learn.

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Take them one by one, as a caller writes them."""

        def taken(names: list[str]) -> State:
            return {name: options.pop(name) for name in names if name in options}

        dialect = Dialect(**taken([*DIALECT_OPTIONS]))
        hints = Hints(**taken([hint.name for hint in fields(Hints)]))
        return cls(dialect=dialect, hints=hints, **options)

    def open(self, source: Sources, pipeline: Pipeline, **more: Any) -> RawReader:
        """Return a reader of rows as `pipeline` takes them; `more` goes to it.

        A new pipeline adopts what these options say of columns and labels. To one that
        has started they may only repeat it, so that a command can be run again.
        """
        if pipeline.is_started:
            self._check_agreement(pipeline)
            return self.reader(source, pipeline, **more)
        given = {name: getattr(self.hints, name) for name in _COLUMN_HINTS}
        given |= {"time_format": self.hints.time_format}
        given |= {"positive": self.positive, "negative": self.negative}
        given = {k: v for k, v in given.items() if v is True or spellings(v)}
        pipeline.configure(replace(pipeline.settings, **given))
        reader = self.reader(source, pipeline, **more)
        try:
            named = _by_name(pipeline.settings.hints, reader)
            pipeline.configure(replace(pipeline.settings, **named))
        except ValueError:
            reader.close()
            raise
        return reader

    def reader(self, source: Sources, pipeline: Pipeline, **more: Any) -> RawReader:
        """As `open`, but with no effect on the pipeline, and no check."""
        options: State = {
            "label": self.label,
            "id_column": self.id_column,
            "weight": self.weight,
            "missing": several(self.hints.missing),
            "read_ahead": self.n_threads > 1,
        }
        if not pipeline.is_started:
            hints = pipeline.settings.hints
            named = [n for hint in _COLUMN_HINTS for n in several(getattr(hints, hint))]
            options |= {"named": named, "ignore": several(hints.ignore)}
        else:
            schema = pipeline.schema
            options |= {"schema": schema, "ignore": several(self.hints.ignore)}
            if pipeline.names is None and not schema.is_sparse:
                options["features"] = len(schema.names)  # It was fitted on an array.
            elif pipeline.is_bare_learner:
                options["features"] = pipeline.names
        return RawReader(source, self.dialect, **options | more)

    def _check_agreement(self, pipeline: Pipeline) -> None:
        schema, agrees = pipeline.schema, {}
        if schema.is_sparse:
            agrees["n_features"] = (self.dialect.n_features or 0) <= schema.n_features
            agrees["index_base"] = self.dialect.index_base in (None, schema.index_base)
        elif option := schema.disagreement(self.hints):
            agrees[option] = False
        if pipeline.labelling is not None:
            classes = pipeline.labelling.classes
            for option, known in [
                ("positive", classes.positives),
                ("negative", classes.negatives),
            ]:
                given = identities(spellings(getattr(self, option)))
                agrees[option] = given in (set(), identities(known))
            for option in ("one_vs_rest", "blank_is_negative"):
                agrees[option] = getattr(classes, option) or not getattr(self, option)
        for option, agreed in agrees.items():
            if not agreed:
                raise ValueError(
                    f"`{option}=` differs from how the model was trained, and cannot "
                    "be changed. Leave it out, or train a new model."
                )


def _by_name(hints: Hints, reader: RawReader) -> State:
    """The hints that number a column, or spell it otherwise, under the file's names."""
    changed: State = {}
    for option in _COLUMN_HINTS:
        given = several(getattr(hints, option))
        names = [reader.resolve(column, option) for column in given]
        if names != given:
            changed[option] = names[0] if option == "time" else names
    return changed


class Checkpoints:
    """Call `save`, if there is one, every so many seconds after a `step`.

    The clock runs in a thread, so that rows are saved even when the pipe that they
    came from falls silent.
    """

    def __init__(self, save: Callable[[], None] | None, seconds: float = 5.0) -> None:
        self._save = save
        self._seconds = min(seconds, threading.TIMEOUT_MAX)
        self.lock = threading.Lock()
        self._finished = threading.Event()
        self._clock = threading.Thread(target=self._save_regularly, daemon=True)
        self._unsaved = self._overdue = False
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        if self._save is not None:
            self._clock.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._save is not None:
            self._clock.join()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Guard a change to the model, so that no checkpoint cuts into it."""
        if self._failure is not None:
            raise self._failure
        with self.lock:
            self._unsaved = False  # A step that fails leaves nothing fit to save.
            yield
            self._unsaved = True
            if self._overdue:
                self._save_if_changed()

    def _save_regularly(self) -> None:
        while not self._finished.wait(self._seconds):
            # Locks are not fair: if the next step wins this one, it does the saving.
            self._overdue = True
            with self.lock:
                try:
                    self._save_if_changed()
                except Exception as error:
                    self._failure = error
                    return

    def _save_if_changed(self) -> None:
        if self._unsaved and self._save is not None:
            self._save()
        self._unsaved = self._overdue = False
