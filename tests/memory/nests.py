"""Comparing and building nested observations."""

import numpy as np

from relive.common.nested import map_parts


def stack(nests):
    return map_parts(lambda *parts: np.array(parts), *nests)


def row(nest, index):
    return map_parts(lambda part: part[index], nest)


def assert_same(ours, theirs):
    """Two nests, batches or datasets: their structure, dtypes and values."""
    if isinstance(theirs, dict):
        assert type(ours) is dict and ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple):
        assert type(ours) is type(theirs)
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
        assert_same(getattr(ours, "extras", {}), getattr(theirs, "extras", {}))
    else:
        a, b = np.asarray(ours), np.asarray(theirs)
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes()), (a, b)
