import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, csr_matrix, issparse

from koil._matrices import stack, take

X = np.arange(12.0).reshape(4, 3)
FORMS = [np.asarray, csr_array, csr_matrix]


@pytest.mark.parametrize(("first", "second"), [*itertools.product(FORMS, repeat=2)])
def test_rows_taken_apart_stack_to_the_whole(first, second):
    parts = [
        take(first(X), range(2)),
        take(second(X), range(0)),
        take(second(X), np.array([2])),
        take(first(X), np.arange(4) == 3),
    ]
    whole = stack(iter(parts))
    assert issparse(whole) == any(map(issparse, parts))
    assert_array_equal(whole.toarray() if issparse(whole) else whole, X)
    assert getattr(whole, "format", "csr") == "csr"
