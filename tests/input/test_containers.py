import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from privsub._input import containers

FRAME = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [4.0, 5.0, 6.0]})
NAMED = {
    "pandas": FRAME,
    "polars": pl.DataFrame(FRAME.to_dict("list")),
    "arrow": pa.table(FRAME.to_dict("list")),
    "record batch": pa.record_batch(FRAME.to_dict("list")),
    "dask frame": dd.from_pandas(FRAME, npartitions=2),
}
UNNAMED = {
    "array": FRAME.to_numpy(),
    "list": FRAME.to_numpy().tolist(),
    "dask array": da.from_array(FRAME.to_numpy(), chunks=2),
}


def values(table):
    return np.column_stack(containers.split_columns(table))


@pytest.mark.parametrize("name", NAMED | UNNAMED)
def test_every_container_gives_the_same_rows_and_columns(name):
    table = (NAMED | UNNAMED)[name]
    assert containers.count_rows(table) == 3
    assert containers.column_names(table) == (["a", "b"] if name in NAMED else None)
    assert_array_equal(values(containers.take_rows(table, np.array([2, 0]))), [[3, 6], [1, 4]])
    assert_array_equal(values(containers.take_rows(table, slice(None, None, 2))), [[1, 4], [3, 6]])
    mixed = containers.take_cells(containers.in_memory(table), np.array([[0, 2], [1, 1]]))
    assert_array_equal(values(mixed), [[1, 6], [2, 5]])


def test_a_query_that_has_not_been_run_is_refused():
    with pytest.raises(TypeError, match=r"\.collect\(\)"):
        containers.count_rows(NAMED["polars"].lazy())
