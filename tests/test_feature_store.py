"""The strong peer must be a fair one: right features, and none from the future."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.event_tables import EventTable
from benchmarks.peers.feature_store import FeatureStore
from koil.datasets import flow_stream


@pytest.fixture(scope="module")
def table():
    records, y = next(flow_stream(batch_size=1500, n_hosts=8, random_state=1))
    return EventTable(pd.DataFrame(records), y, delay=40)


def test_features_are_those_of_a_plain_search(table):
    store = FeatureStore(table)
    features, frame = store.histories(), table.frame.assign(y=table.y)
    for row in range(100, 1500, 37):
        own = frame[frame.host == frame.host[row]]
        window = own.loc[store.starts["medium"][row] : row]
        found = features.loc[row]
        assert found["host: count, medium"] == len(window) - 1
        assert found["host: distinct port, medium"] == window.port.nunique()
        assert found["host: positives, ever"] == own.y.loc[: row - 41].sum()


def test_no_feature_looks_ahead(table):
    frame, y = table.frame.copy(), table.y.copy()
    frame.loc[1301:, ["host", "port", "bytes"]] = "h0", "tcp/1", 5
    y[1260:] = 1 - y[1260:]
    changed = FeatureStore(EventTable(frame, y, table.delay)).histories()
    np.testing.assert_array_equal(
        changed[:1301], FeatureStore(table).histories()[:1301]
    )
