from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from privsub import RDCADesensitizer, audit, best_utility, plotting
from tests.helpers import leaky_table

X, Y, PRIVATE = leaky_table()
HOSTILE = "<script>alert(1)</script>$\\bad$"


@pytest.fixture(autouse=True)
def every_figure_draws():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def report():
    private = pd.Series(np.array([HOSTILE, "b", "c"])[PRIVATE], name=HOSTILE)
    return audit(RDCADesensitizer(), X, Y, sensitive_features=private, attack=["linear", "knn"])


def test_the_tradeoff_shows_the_front_and_the_choice():
    results = {
        "mean_test_privacy": [0.1, 0.5, 0.4, 0.9, np.nan],
        "mean_test_utility": [0.99, 0.95, 0.9, 0.8, 1.0],
        "std_test_privacy": [0.05] * 5,
        "std_test_utility": [0.01] * 5,
        "params": [{"hide__ridge": ridge} for ridge in range(5)],
    }
    search = SimpleNamespace(
        cv_results_=results, best_index_=1, refit=best_utility(min_privacy=0.45)
    )
    display = plotting.TradeoffDisplay.from_search(search)
    assert display.front_.tolist() == [0, 1, 3]
    drawn = dict(zip(*display.ax_.get_legend_handles_labels()[::-1], strict=True))
    assert_allclose(drawn["chosen"].get_offsets(), [[0.5, 0.95]])
    across, up = drawn["spread between folds"].lines[2]
    assert_allclose(across.get_segments()[1], [[0.45, 0.95], [0.55, 0.95]])
    assert_allclose(up.get_segments()[1], [[0.5, 0.94], [0.5, 0.96]])
    assert not plotting.TradeoffDisplay.from_search(search, show_spread=False).ax_.containers
    assert {"min_privacy", "ridge=2"} <= set(drawn)
    with pytest.raises(ValueError, match="fit it first"):
        plotting.TradeoffDisplay.from_search(object())


def test_the_leakage_bars_are_the_reports_figures(report):
    ax = plt.subplots()[1]
    assert plotting.LeakageDisplay.from_report(report, ax=ax).ax_ is ax
    assert_allclose([bar.get_height() for bar in ax.patches], report.to_frame().leakage)
    whiskers = [line[:, 1] for lines in ax.collections for line in lines.get_segments()]
    assert_allclose(whiskers, report.to_frame()[["low", "high"]])


def test_the_page_is_self_contained_and_keeps_names_as_text(report, tmp_path):
    page = report.to_html(tmp_path / "audit.html")
    assert page == (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "src=" not in page
    assert "<script" not in page
    assert "href=" not in page
    assert "&lt;script&gt;" in page
    assert not plt.get_fignums()


@pytest.mark.parametrize(("columns", "private"), [(12, PRIVATE), (1, X[:, 1])])
def test_the_projection_has_three_panels_of_the_same_points(columns, private):
    display = plotting.ProjectionDisplay.from_features(
        X[:, :columns], Y, sensitive_features=private, max_rows=200
    )
    assert [ax.get_title().split()[0] for ax in display.axes_] == ["utility", "private", "DBSCAN"]
    for ax in display.axes_:
        assert_allclose(ax.collections[0].get_offsets(), display.points)
    assert display.points.shape == (200, 2)


@pytest.mark.parametrize("shape", [(3, 4), (3, 2, 2), (2, 2, 3)])
def test_images_are_shown_before_and_after(shape):
    model = RDCADesensitizer(output="features").fit(X, sensitive_features=PRIVATE)
    display = plotting.ImageDisplay.from_estimator(model, X, image_shape=shape, n_images=2)
    assert display.axes_.shape == (3, 2)
    assert_allclose(np.sort(display.after.reshape(2, -1)), np.sort(model.transform(X[:2])))
    model.set_params(output="components").fit(X, sensitive_features=PRIVATE)
    with pytest.raises(ValueError, match="output='features'"):
        plotting.ImageDisplay.from_estimator(model, X, image_shape=shape)


def test_training_curves_follow_the_history():
    pytest.importorskip("torch")
    from privsub import DisPNet

    model = DisPNet(max_epochs=3, validation_fraction=0.2, random_state=0)
    display = plotting.TrainingDisplay.from_estimator(model.fit(X, Y, sensitive_features=PRIVATE))
    history = pd.DataFrame(model.history_)
    assert_allclose(
        [line.get_ydata() for line in display.axes_[0].lines], history[["train_r", "valid_r"]].T
    )
