"""The example page, and exported models, in Chromium and Firefox: ``make browser``."""

import json
import os
import runpy
import shutil
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from privsub import (
    CertifiedDesensitizer,
    DisPNet,
    GeneralDesensitizer,
    RDCADesensitizer,
    TableEncoder,
    UtilityDesensitizer,
    to_onnx,
)
from privsub.cli import main
from tests.helpers import leaky_table

EXAMPLE = Path(__file__).parents[2] / "examples" / "browser"
PATIENCE = 120
TREES = HistGradientBoostingClassifier(max_iter=5)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
]
# Firefox has settings for the same: it must look up no update, portal or list of its own.
PREFERENCES = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,",
    "dom.push.connection.enabled": False,
    "media.gmp-manager.updateEnabled": False,
}
SET_VALUE = """
const [input, value] = arguments;
input.value = value;
input.dispatchEvent(new Event("input", { bubbles: true }));
"""
RUN_MODEL = """
const [file, inputs, done] = arguments;
const feeds = inputs.map(([name, ...tensor]) => [name, new ort.Tensor(...tensor)]);
ort.InferenceSession.create(file)
  .then((session) => session.run(Object.fromEntries(feeds)))
  .then(({ released }) => done(Array.from(released.data)), (error) => done(String(error)));
"""


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"Put {names[0]} on PATH."
    return found


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "google-chrome")
    for flag in FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # where Chromium will not start otherwise
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox", "firefox-esr")
    options.add_argument("-headless")
    for name, value in PREFERENCES.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request):
    with request.param() as driver:
        driver.set_script_timeout(PATIENCE)
        yield driver


@pytest.fixture
def site(tmp_path):
    """A copy of the page with no model yet, its address, and the requests that it has made."""
    assert (EXAMPLE / "node_modules").is_dir(), "Run: npm ci --prefix examples/browser"
    for path in [EXAMPLE / "index.html", EXAMPLE / "page.css", *EXAMPLE.glob("*.js")]:
        shutil.copy(path, tmp_path)
    (tmp_path / "node_modules").symlink_to(EXAMPLE / "node_modules")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requests.append(self.requestline)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        yield SimpleNamespace(folder=tmp_path, url=url, requests=requests)
        server.shutdown()


def text_of(browser, name):
    return browser.find_element(By.ID, name).text


def open_page(browser, site):
    browser.get(site.url)
    WebDriverWait(browser, PATIENCE).until(lambda _: "Loading" not in text_of(browser, "status"))


def fields(browser):
    labels = browser.find_elements(By.CSS_SELECTOR, "form label")
    name_of = partial(browser.execute_script, "return arguments[0].firstChild.data")
    return {name_of(label): label.find_elements(By.XPATH, "*") for label in labels}


def shown(browser):
    browser.execute_async_script("enqueue(arguments[0])")
    return browser.find_element(By.ID, "released").get_attribute("textContent")


def released(browser, row):
    """What the page shows once these values are in its form."""
    for name, (first, *others) in fields(browser).items():
        value = row[name]
        if first.tag_name == "select":
            choice = ["no", "yes"][int(value)] if isinstance(value, bool) else str(value)
            known = [option.text for option in Select(first).options]
            other = "(empty)" if pd.isna(value) else "(another value)"
            Select(first).select_by_value(choice if choice in known else other)
        else:
            text = "" if pd.isna(value) is True else str(value)
            parts = text.partition(" ")[::2] if others else [text]  # a date, and then its time
            for control, part in zip([first, *others], parts, strict=False):
                browser.execute_script(SET_VALUE, control, part)
    return shown(browser)


def assert_shows(browser, model, rows, tolerance=1e-4):
    for row, expected in zip(rows.to_dict("records"), model.transform(rows), strict=True):
        found = json.loads(released(browser, row))
        assert list(found) == list(model.get_feature_names_out())
        np.testing.assert_allclose(list(found.values()), expected, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The example's script, its model, and the file that it writes."""
    folder = tmp_path_factory.mktemp("example")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["make_model.py", str(folder)])
        script = runpy.run_path(str(EXAMPLE / "make_model.py"), run_name="__main__")
    rows, renews, sex = script["customers"](1500)
    return SimpleNamespace(
        model=script["fit"](), file=folder / "model.onnx", table=rows.assign(y=renews, sex=sex)
    )


@pytest.fixture(scope="module")
def from_the_command(example, tmp_path_factory):
    """A model of a CSV file with gaps, and its export."""
    folder = tmp_path_factory.mktemp("command")
    table = example.table.drop(columns="title").assign(zip=np.resize(["00501", "10001"], 1500))
    table.loc[::9, ["height in cm", "joined", "plan"]] = np.nan
    table.to_csv(folder / "data.csv", index=False)
    data, model, file = (str(folder / name) for name in ("data.csv", "m.skops", "m.onnx"))
    assert main(["fit", data, "--private", "sex", "--utility", "y", "-o", model]) == 0
    assert main(["export", model, "-o", file]) == 0
    loaded = skops.io.load(model, trusted=skops.io.get_untrusted_types(file=model))
    return SimpleNamespace(model=loaded, file=file, rows=table.drop(columns=["y", "sex"])[:10])


def test_the_page_shows_each_rows_cell_and_sends_nothing(browser, site, example):
    shutil.copy(example.file, site.folder)
    open_page(browser, site)
    assert text_of(browser, "status") == ""
    assert "The shop learns" in text_of(browser, "description")
    assert "one of only 4 outputs" in text_of(browser, "steps")
    assert text_of(browser, "certificate") == str(example.model.certificate_)
    site.requests.clear()
    rows = example.table.drop(columns=["y", "sex"])[:5]
    assert len(np.unique(example.model.transform(rows), axis=0)) > 1
    assert_shows(browser, example.model, rows, 0)
    fields(browser)["age"][0].send_keys("e")
    assert shown(browser) == 'Nothing. "age" must be a number.'
    fields(browser)["age"][0].send_keys("\n")
    assert browser.current_url == site.url
    assert site.requests == []


def test_a_file_of_the_command_is_opened_from_disk(browser, site, from_the_command):
    open_page(browser, site)
    assert "run python make_model.py" in text_of(browser, "status")
    browser.find_element(By.ID, "file").send_keys(from_the_command.file)
    shown(browser)
    site.requests.clear()
    kinds = {name: found[0].get_attribute("type") for name, found in fields(browser).items()}
    assert [kinds[name] for name in ("joined", "newsletter", "zip")] == [
        "date",
        *2 * ["select-one"],
    ]
    rows = from_the_command.rows[:4].copy()
    rows.loc[1, "plan"] = "unheard of"
    assert_shows(browser, from_the_command.model, rows)
    assert site.requests == []


def test_a_time_of_day_a_vector_and_another_spelling(browser, site, routing):
    X, _, private = leaky_table(60, 4)
    rows = pd.DataFrame({"vector": X[:, :3].tolist(), "zip": np.resize(["007", "Straße"], 60)})
    rows["seen"] = pd.Timestamp("2024-02-29") + pd.to_timedelta((1e3 * X[:, 3]).round(), unit="s")
    model = make_pipeline(TableEncoder(), RDCADesensitizer()).fit(rows, sensitive_features=private)
    onnx.save(to_onnx(model), site.folder / "model.onnx")
    open_page(browser, site)
    assert_shows(browser, model, rows[:2], 1e-6)
    spelt = rows[:2].assign(zip=[" STRASSE. ", "7.0"], seen=pd.Timestamp(0))
    inputs = [
        ["vector", "float64", X[:2, :3].ravel().tolist(), [2, 3]],
        ["zip", "string", spelt["zip"].tolist(), [2, 1]],
        ["seen", "float64", [0, 0], [2, 1]],
    ]
    found = browser.execute_async_script(RUN_MODEL, "model.onnx", inputs)
    np.testing.assert_allclose(found, model.transform(spelt).ravel(), atol=1e-6)


def test_drop_downs_of_numbers_and_booleans_and_names_that_stay_text(browser, site, routing):
    rows = pd.DataFrame({"<b>town</b>": 6 * ["<i>a</i>", "b", "c", "</option>"]})
    rows = rows.assign(rooms=8 * [1.5, 2.5, 1e-7], owner=12 * [True] + 12 * [False])
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(sparse_output=False), list(rows))),
        RDCADesensitizer(output="features"),
    )
    model.fit(rows, sensitive_features=np.arange(24) % 5 < 2)
    onnx.save(to_onnx(model), site.folder / "model.onnx")
    open_page(browser, site)
    assert {found[0].tag_name for found in fields(browser).values()} == {"select"}
    assert_shows(browser, model, rows.iloc[[0, 13, 15]], 1e-12)
    assert browser.find_elements(By.CSS_SELECTOR, "b, i") == []
    unknown = rows.to_dict("records")[0] | {"rooms": 7}
    assert released(browser, unknown).startswith('Nothing. The model cannot read "rooms".')


def test_a_date_that_is_half_typed_or_cleared_leaves_no_old_result(browser, site, example):
    shutil.copy(example.file, site.folder)
    open_page(browser, site)
    date = fields(browser)["joined"][0]
    browser.execute_script(SET_VALUE, date, "")
    of_a_gap = shown(browser)
    assert json.loads(of_a_gap)
    browser.execute_script("arguments[0].focus()", date)
    webdriver.ActionChains(browser).send_keys("02").perform()
    assert shown(browser) == 'Nothing. "joined" is only partly filled in.'
    webdriver.ActionChains(browser).send_keys(Keys.LEFT, Keys.BACKSPACE).perform()
    assert shown(browser) == of_a_gap


def test_a_duration_is_asked_for_in_seconds(browser, site, routing):
    X, _, private = leaky_table(60, 3)
    rows = pd.DataFrame(X[:, :2], columns=["a", "b"])
    rows["wait"] = pd.to_timedelta((600 * abs(X[:, 2])).round(), unit="s")
    model = make_pipeline(TableEncoder(), RDCADesensitizer()).fit(rows, sensitive_features=private)
    onnx.save(to_onnx(model, rows), site.folder / "model.onnx")
    open_page(browser, site)
    row = {"a": X[0, 0], "b": X[0, 1], "wait (seconds)": rows["wait"][0].total_seconds()}
    found = json.loads(released(browser, row))
    np.testing.assert_allclose(list(found.values()), model.transform(rows[:1])[0], atol=1e-6)


def test_the_result_is_in_view_on_a_phone(browser, site, example):
    shutil.copy(example.file, site.folder)
    open_page(browser, site)
    size = browser.get_window_size()
    browser.set_window_size(400, 700)
    try:
        browser.execute_script("arguments[0].scrollIntoView()", fields(browser)["age"][0])
        bottom = "return document.getElementById('released').getBoundingClientRect().bottom"
        assert 0 < browser.execute_script(bottom) <= browser.execute_script("return innerHeight")
    finally:
        browser.set_window_size(**size)


def test_a_new_export_replaces_the_old_one(browser, site):
    X, _, private = leaky_table(60, 6)
    for width in (4, 6):
        model = RDCADesensitizer().fit(X[:, :width], sensitive_features=private)
        onnx.save(to_onnx(model), site.folder / "model.onnx")
        # The older a file, the longer a browser keeps it without asking.
        os.utime(site.folder / "model.onnx", (1e9, 1e9))
        open_page(browser, site)
        found = json.loads(released(browser, {f"x{j}": X[0, j] for j in range(width)}))
        np.testing.assert_allclose(list(found.values()), model.transform(X[:1, :width])[0])


def test_a_file_that_is_no_model_is_refused_and_the_old_form_goes(browser, site, example):
    shutil.copy(example.file, site.folder)
    open_page(browser, site)
    (site.folder / "other.onnx").write_bytes(bytes(range(256)))
    browser.find_element(By.ID, "file").send_keys(str(site.folder / "other.onnx"))
    shown(browser)
    assert "Write it again with privsub export" in text_of(browser, "status")
    assert fields(browser) == {}


MODELS = {
    "rdca": (RDCADesensitizer(), (16,)),
    "utility": (UtilityDesensitizer(n_fourier=100), (16,)),
    "general": (GeneralDesensitizer(n_steps=5, n_prototypes=12), (16,)),
    "trees": (CertifiedDesensitizer(make_pipeline(RDCADesensitizer(), TREES)), (16,)),
    "dispnet": (DisPNet(max_epochs=1), (16,)),
    "dispnet on images": (DisPNet("small_conv", max_epochs=1), (1, 4, 4)),
}


@cache
def exports(name):
    """For each precision: some rows, what ``transform`` gives, and the file."""
    model, shape = MODELS[name]
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    X, y, private = leaky_table(200, 16)
    X = X.reshape(-1, *shape)
    model.fit(X, y, sensitive_features=private)
    inputs = [X.astype(np.float32), X] if X.ndim == 2 else [X.astype(np.float32)]
    return [(rows, model.transform(rows), to_onnx(model, rows)) for rows in inputs]


@pytest.mark.parametrize("name", MODELS)
def test_each_desensitizer_runs_in_the_browser(browser, site, name):
    open_page(browser, site)
    for rows, expected, exported in exports(name):
        file = f"{rows.dtype}.onnx"
        onnx.save(exported, site.folder / file)
        inputs = [["X", rows.dtype.name, rows.ravel().tolist(), rows.shape]]
        found = browser.execute_async_script(RUN_MODEL, file, inputs)
        assert isinstance(found, list), found
        np.testing.assert_allclose(found, expected.ravel(), atol=1e-4)
