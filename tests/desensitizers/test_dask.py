import os

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from privsub import PrivacyAttackScorer, RDCADesensitizer, UtilityDesensitizer
from tests.helpers import leaky_table

X, Y, PRIVATE = leaky_table(600)
ORDER = np.argsort(PRIVATE, kind="stable")  # so that most chunks lack most classes
X, Y, PRIVATE = X[ORDER], Y[ORDER], PRIVATE[ORDER]

pytestmark = pytest.mark.xdist_group("cluster")
models = pytest.mark.parametrize(
    "model",
    [
        RDCADesensitizer(),
        RDCADesensitizer(output="features"),
        UtilityDesensitizer(n_fourier=200, random_state=0),
    ],
    ids=["components", "features", "utility"],
)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def in_memory(model):
    return clone(model).fit_transform(X, Y, sensitive_features=PRIVATE)


@models
def test_an_array_gives_the_in_memory_result_lazily(client, model):
    chunked = da.from_array(X, chunks=((1, 0, 299, 200, 100), (5, 7)))
    Z = clone(model).fit_transform(
        chunked, da.from_array(Y), sensitive_features=da.from_array(PRIVATE, 50)
    )
    assert isinstance(Z, da.Array)
    assert_allclose(Z.compute(), in_memory(model), atol=1e-7)


@models
def test_a_frame_keeps_its_index_and_gets_named_columns(client, model):
    whole = (
        pd.DataFrame(X, index=np.arange(600) + 10)
        .add_prefix("x")
        .assign(y=Y, site=PRIVATE.astype(str))
    )
    frame = dd.from_pandas(whole, npartitions=4)
    features = frame.drop(columns=["y", "site"])
    fitted = clone(model).fit(features, frame.y, sensitive_features=frame.site)
    Z = fitted.transform(features).compute()
    assert (list(Z.columns), list(Z.index)) == (
        list(fitted.get_feature_names_out()),
        list(whole.index),
    )
    assert_allclose(Z, in_memory(model), atol=1e-7)
    with pytest.raises(ValueError, match="still a column"):
        fitted.fit(frame, Y, sensitive_features=frame.site)
    with pytest.raises(ValueError, match="different order"):
        fitted.fit(features, Y, sensitive_features=whole.site[::-1])


def test_unknown_chunk_sizes_and_bad_values(client):
    chunked = da.from_array(np.r_[X, [[np.nan] * 12]], chunks=(250, 12))
    model = RDCADesensitizer().fit(
        chunked[chunked[:, 0] == chunked[:, 0]], sensitive_features=PRIVATE
    )
    assert_allclose(model.transform(X), in_memory(model), atol=1e-9)
    lazy = model.transform(chunked)
    with pytest.raises(ValueError, match="NaN"):
        lazy.compute()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(chunked, sensitive_features=np.r_[PRIVATE, 0])


def test_a_grid_search_runs_through_joblibs_dask_backend(client, routing):
    order = np.random.default_rng(0).permutation(600)
    search = GridSearchCV(
        make_pipeline(RDCADesensitizer(), LogisticRegression()),
        {"rdcadesensitizer__ridge": [0.1, 10]},
        scoring=PrivacyAttackScorer("knn"),
        cv=2,
        error_score="raise",
    )
    expected = search.fit(X[order], Y[order], sensitive_features=PRIVATE[order]).cv_results_
    with joblib.parallel_config("dask"):
        search.set_params(n_jobs=2).fit(X[order], Y[order], sensitive_features=PRIVATE[order])
    assert_allclose(search.cv_results_["mean_test_score"], expected["mean_test_score"])


def test_losing_a_worker_midway_changes_nothing(client, tmp_path):
    flag, parent = str(tmp_path / "died"), os.getpid()

    def die_once(block, block_id=None):
        if block_id[0] == 7 and os.getpid() != parent and not os.path.exists(flag):
            open(flag, "w").close()
            os._exit(1)
        return block

    chunked = da.from_array(X, chunks=(40, 12)).map_blocks(die_once, meta=X[:0])
    model = RDCADesensitizer().fit(chunked, sensitive_features=PRIVATE)
    assert os.path.exists(flag)
    assert_allclose(model.transform(X), in_memory(model), atol=1e-9)
