"""The docs, examples and benchmarks that need CelebA or SFR, on made-up folders."""

import argparse
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.utils import Bunch

from benchmarks import celeba, sfr
from benchmarks._chest_xray import chest_xray_embeddings, read_chest_xray, stand_in_folder
from benchmarks._disp_tables import (
    LastWeights,
    Recipe,
    add_options,
    make_model,
    splits,
    stages,
    summarise,
)
from privsub import DisPNet
from privsub.datasets import load_sfr
from privsub.deep import FrozenEncoder, make_encoder
from tests.datasets.images import write_celeba, write_sfr
from tests.datasets.tables import write, zipped

pytestmark = [pytest.mark.usefixtures("cache"), pytest.mark.filterwarnings("ignore::UserWarning")]

ROOT = Path(__file__).parents[2]
PAPER_COLUMNS = ["R", "accuracy", "DBSCAN", "1H train", "1H test", "2H train", "2H test"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("images")
    torch.manual_seed(0)
    torch.save(make_encoder("resnet18", (3, 32, 32)).state_dict(), home / "weights.pt")
    write_celeba(home / "celeba", 64)
    write_sfr(home / "sfr", 30)
    return home


@pytest.fixture
def folders(made, monkeypatch):
    for name in ("celeba", "sfr"):
        monkeypatch.setenv(f"PRIVSUB_{name.upper()}", str(made / name))


def test_the_docs_blocks_that_need_images(folders, capsys):
    page = (ROOT / "docs" / "datasets.md").read_text()
    blocks = re.findall(r"<!-- needs: \w+ -->\n```python\n(.*?)```", page, re.DOTALL)
    for block in blocks:
        exec(block, {})
    assert capsys.readouterr().out.count("ImageArray") == len(blocks) == 2


@pytest.mark.parametrize("name", ["celeba", "sfr"])
def test_an_example_draws_its_scores_or_says_how_to_get_the_data(
    folders, routing, monkeypatch, capsys, name
):
    script = str(ROOT / "examples" / f"plot_{name}.py")
    plt.switch_backend("agg")
    table = runpy.run_path(script)["table"]
    assert table.stack().between(0, 1).all()
    assert plt.get_fignums()
    plt.close("all")
    monkeypatch.delenv(variable := f"PRIVSUB_{name.upper()}")
    with pytest.raises(SystemExit) as caught:
        runpy.run_path(script)
    assert not caught.value.code
    assert variable in capsys.readouterr().out


def test_the_celeba_benchmark_gives_the_papers_columns(folders, made, tmp_path):
    options = "--recipe frozen --size 32 --targets Blond_Hair --gammas 0.1 --epochs 5"
    results = celeba.main(
        [*options.split(), f"--weights={made}/weights.pt", f"--output={tmp_path}/a.csv"]
    )
    assert results[PAPER_COLUMNS].notna().all(axis=None)
    assert results.loc[0, "accuracy"] > 90
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), results)


def test_the_sfr_benchmark_runs_the_papers_recipe(folders):
    options = "--recipe paper --size 32 --gammas 0.1 --epochs 1"
    assert sfr.main(options.split())[PAPER_COLUMNS].notna().all(axis=None)


def test_the_default_row_keeps_only_the_papers_encoder():
    add_options(parser := argparse.ArgumentParser())
    model = make_model("celeba", Recipe(64), parser.parse_args([]), None)
    assert model.encoder == "resnet18"
    for name in ("gamma", "gamma_hide", "optimizer", "schedule", "logit_scale"):
        assert getattr(model, name) == getattr(DisPNet(), name)


def test_the_best_and_the_last_epoch_are_attacked_with_their_own_weights():
    random = np.random.default_rng(0)
    X, (y, private) = random.normal(size=(200, 20)), random.integers(2, size=(2, 200))
    recipe = {"gamma_hide": 0, "schedule": "constant", "validation_fraction": 0.3}
    model = DisPNet(**recipe, max_epochs=8, callbacks=[("last", LastWeights())], random_state=0)
    model.fit(X, y, sensitive_features=private)
    outputs = {epoch: model.transform(X) for _, epoch in stages(model, last=True)}
    assert len(outputs) == 2
    for epoch, output in outputs.items():
        stopped = DisPNet(**recipe, max_epochs=epoch, restore_best=False, random_state=0)
        assert_allclose(output, stopped.fit(X, y, sensitive_features=private).transform(X))


def test_five_folds_test_each_row_once_and_share_no_patient():
    data = Bunch(groups=np.arange(60) // 3, private=np.arange(60) // 3 % 2)
    folds = list(splits(data, np.arange(60) % 2, five_fold=True))
    assert sorted(np.concatenate([test for _, _, test in folds])) == list(range(60))
    assert not any(set(data.groups[a]) & set(data.groups[b]) for a, _, b in folds)
    names = {"target": "a", "penalty": "b", "weights": "best"}
    results = pd.DataFrame({**names, "fold": [0, 1], "accuracy": [70, 90]})
    assert "80.0 ± 14.1" in summarise(results)


def test_the_stand_in_and_the_embeddings_keep_images_with_their_labels(made, tmp_path, monkeypatch):
    files, lines = {}, ["Image Index,Finding Labels,Patient ID,Patient Gender"]
    for i in range(4):
        Image.linear_gradient("L").rotate(180 * (i % 2)).save(tmp_path / "a.jpg")
        files[f"images/{i}.jpg"] = (tmp_path / "a.jpg").read_bytes()
        lines.append(f"{i}.png,{['No Finding', 'Mass'][i % 2]},{i // 2},{'FM'[i // 2]}")
    files["Data_Entry_2017_v2020.csv"] = "\n".join(lines).encode()
    source = write(tmp_path, {"chest_xray.zip": zipped(files)})

    scans, (images, _) = load_sfr(stand_in_folder(source), size=128), read_chest_xray(source)
    assert_allclose(scans.data.load()[:, 0], images[scans.target] / 255, atol=0.01)
    assert sorted(scans.sensitive_features) == [0, 0, 1, 1]

    first = chest_xray_embeddings(source, weights=str(made / "weights.pt"))
    assert (first.data.shape, first.target.tolist()) == ((4, 512), [0, 1, 0, 1])
    monkeypatch.setattr(FrozenEncoder, "fit", None)
    assert_allclose(
        chest_xray_embeddings(source, weights=str(made / "weights.pt")).data, first.data
    )
