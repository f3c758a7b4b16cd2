"""What the first rows lead the memory to follow."""

import numpy as np
import pytest

from koil._core.memory.signals import Kind
from koil._model.survey import Survey
from tests.memory.streams import table

N_ROWS = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def followed(survey, kind):
    names = [field.name for field in survey.fields]
    return {(names[i], names[j]) for i, k, j in survey.tracks.tolist() if k == kind}


def test_numbers_that_come_in_bursts_go_before_those_of_many_values(rng):
    session = np.sort(rng.integers(300, size=N_ROWS))
    session = session[np.argsort(np.arange(N_ROWS) + rng.normal(0, 20, N_ROWS))]
    noise = {f"n{i}": ("code", rng.integers(20_000, size=N_ROWS)) for i in range(6)}
    host, port = rng.integers(100, size=(2, 300))[:, session]
    survey = Survey.of(*table(**noise, host=("code", host), port=("code", port)))
    assert ("host", "port") in followed(survey, Kind.DISTINCT)


def test_each_of_50_readings_is_followed_and_ten_machines_are_entities(rng):
    machine = np.arange(N_ROWS) % 10
    readings = rng.normal(100, 10, (50, 10))[:, machine] + rng.normal(size=(50, N_ROWS))
    columns = {f"r{i}": ("number", values) for i, values in enumerate(readings)}
    survey = Survey.of(*table(machine=("category", machine), **columns))
    assert followed(survey, Kind.COURSE) == {("machine", name) for name in columns}
    assert survey.is_entity[0]


def test_a_weekday_is_no_entity(rng):
    day = np.arange(N_ROWS) // 300
    columns = {"day": ("category", day), "price": ("number", rng.normal(day))}
    assert not Survey.of(*table(**columns)).is_entity.any()


def test_payer_and_payee_are_twins_but_leaving_and_arriving_are_not(rng):
    first, second = rng.integers(500, size=(2, N_ROWS))
    assert len(Survey.of(*table(a=("code", first), b=("code", second))).twins)
    later = first + rng.integers(50, size=N_ROWS)
    assert not len(Survey.of(*table(a=("code", first), b=("code", later))).twins)


@pytest.mark.parametrize("n_rows", [1, 2, 9])
def test_a_few_rows_or_only_gaps_will_do(n_rows):
    columns = {"a": ("code", np.arange(n_rows)), "b": ("code", np.full(n_rows, np.nan))}
    assert not len(Survey.of(*table(**columns)).twins)


@pytest.mark.parametrize("kind", ["category", "code"])
def test_disks_are_followed_before_their_models_whether_named_or_numbered(rng, kind):
    disk = rng.integers(150, size=N_ROWS)
    model = rng.integers(100, size=150)[disk]
    readings = rng.normal(100, 10, (40, 150))[:, disk] + rng.normal(size=(40, N_ROWS))
    columns = {f"r{i}": ("number", values) for i, values in enumerate(readings)}
    numbers = rng.permutation(100_000)[disk]
    fields = table(model=("category", model), disk=(kind, numbers), **columns)
    assert followed(Survey.of(*fields), Kind.COURSE) >= {("disk", r) for r in columns}
