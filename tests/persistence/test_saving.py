import pickle
import re

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

import privsub
from privsub import attacks
from privsub._persistence import versions
from privsub._persistence.versions import FORMAT_VERSION
from tests.helpers import leaky_table, through_joblib
from tests.saved.make import FOLDER, fitted_models

X, Y, PRIVATE = leaky_table(200, 6)
NAMES = np.array(list("abc"))[PRIVATE]
MODELS = dict(fitted_models(X, Y, NAMES))


def through_skops(model):
    saved = skops.io.dumps(model)
    unknown = skops.io.get_untrusted_types(data=saved)
    assert all(re.fullmatch(r"privsub\.[A-Z]\w+", name) for name in unknown)
    return skops.io.loads(saved, trusted=unknown)


@pytest.mark.parametrize("name", MODELS)
def test_models_round_trip_and_name_public_paths_only(name):
    model, saved = MODELS[name], pickle.dumps(MODELS[name])
    assert b"privsub." not in saved
    for loaded in (pickle.loads(saved), through_joblib(model), through_skops(model)):
        assert_array_equal(loaded.transform(X), pickle.loads(saved).transform(X))
    assert_allclose(loaded.transform(X), model.transform(X), atol=1e-12)


@pytest.mark.parametrize("name", attacks.__all__)
def test_attacks_round_trip(name):
    model = getattr(attacks, name)(random_state=0).fit(X, NAMES)
    assert b"privsub.attacks." not in pickle.dumps(model)
    assert_array_equal(through_joblib(model).predict(X), model.predict(X))


@pytest.mark.parametrize("output", ["components", "features"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_transform_only_copy_drops_the_class_statistics(output, wrapped):
    model = privsub.RDCADesensitizer(output=output)
    model = privsub.CertifiedDesensitizer(model) if wrapped else model
    model.fit(X, Y, sensitive_features=np.char.add("secret ", NAMES))
    shipped = model.transform_only()
    assert b"secret" not in pickle.dumps(model)
    assert b"_moments_" in pickle.dumps(model)
    assert b"_moments_" not in pickle.dumps(shipped)
    assert_array_equal(shipped.transform(X), model.transform(X))
    if not wrapped:
        with pytest.raises(ValueError, match="transform_only"):
            shipped.partial_fit(X, sensitive_features=NAMES)


def test_a_model_from_a_later_format_is_refused():
    state = MODELS["components"].__getstate__() | {"_format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade privsub"):
        privsub.RDCADesensitizer().__setstate__(state)


def test_a_format_1_dbscan_attack_names_the_same_classes():
    model = attacks.DBSCANAttack(random_state=0).fit(X, NAMES)
    state = model.__getstate__() | {"_format_version": 1}
    state["_names_"] = state.pop("_votes_").argmax(axis=1)
    older = attacks.DBSCANAttack()
    older.__setstate__(state)
    assert_array_equal(older.predict(X), model.predict(X))


def test_older_state_goes_through_each_migration_in_turn(monkeypatch):
    class Mine(privsub.RDCADesensitizer):
        pass

    now = FORMAT_VERSION
    steps = {n: lambda state, n=n: {**state, "seen": [*state["seen"], n]} for n in range(now + 2)}
    monkeypatch.setitem(versions.MIGRATIONS, "RDCADesensitizer", steps)
    monkeypatch.setattr(versions, "FORMAT_VERSION", now + 2)
    model = Mine()
    model.__setstate__({"seen": [], "_format_version": now})
    assert model.seen == [now, now + 1]


def test_every_format_version_has_fixtures():
    assert all((FOLDER / f"v{n}" / "report.json").exists() for n in range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("v*/*.pickle")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_models_saved_by_earlier_releases_give_the_same_output(path):
    network = path.stem.startswith("dispnet")
    if network:
        pytest.importorskip("torch")
    if path.stem == "general":  # Fitting it needs torch, so it was pickled by a later NumPy.
        pytest.importorskip("numpy", "2.0")
    saved, rows, expected = pickle.loads(path.read_bytes())
    model = pickle.loads(saved)
    assert_allclose(model.transform(rows), expected, atol=1e-5 if network else 1e-9)
    if path.stem == "stream":
        assert model.partial_fit(rows, sensitive_features=["a"] * 20).n_samples_seen_ == 220


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("v*/table.repair")), ids=lambda x: x.parent.name
)
def test_a_saved_table_desensitizer_makes_the_same_repair(path):
    saved, rows, private, expected = pickle.loads(path.read_bytes())
    assert_allclose(pickle.loads(saved).transform(rows, sensitive_features=private), expected)
