"""The example page, and exported models, in Chromium with onnxruntime-web: ``make browser``."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from privsub import (
    DisPNet,
    GeneralDesensitizer,
    RDCADesensitizer,
    UtilityDesensitizer,
    to_onnx,
)
from tests.helpers import leaky_table

EXAMPLE = Path(__file__).parents[2] / "examples" / "browser"
SCRIPT = SimpleNamespace(**runpy.run_path(str(EXAMPLE / "make_model.py")))
PATIENCE = 120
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
RUN_MODEL = """
const [file, type, values, shape, done] = arguments;
const X = new ort.Tensor(type, ARRAYS[type].from(values), shape);
ort.InferenceSession.create(file)
  .then((session) => session.run({ X }))
  .then(({ released }) => done(Array.from(released.data)), (error) => done(String(error)));
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    chromedriver = shutil.which("chromedriver")
    assert chromium, "Put chromium on PATH."
    assert chromedriver, "Put chromedriver on PATH."
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # where Chromium will not start otherwise
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        driver.set_script_timeout(PATIENCE)
        yield driver


@pytest.fixture
def site(tmp_path):
    """A copy of the page with no model yet, its address, and the requests that it has made."""
    assert (EXAMPLE / "node_modules").is_dir(), "Run: npm ci --prefix examples/browser"
    for name in ("index.html", "page.css", "page.js"):
        shutil.copy(EXAMPLE / name, tmp_path)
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


def fill(browser, row):
    for label in browser.find_elements(By.TAG_NAME, "label"):
        value = row[browser.execute_script("return arguments[0].firstChild.data", label)]
        field = label.find_element(By.XPATH, "*")
        if field.tag_name == "select":
            Select(field).select_by_value(value)
        else:
            field.send_keys(Keys.END, 20 * Keys.BACKSPACE, "" if pd.isna(value) else str(value))


def test_the_page_shows_each_rows_cell_and_sends_nothing(browser, site):
    subprocess.run([sys.executable, EXAMPLE / "make_model.py", site.folder], check=True)
    model = SCRIPT.fit()
    open_page(browser, site)
    assert text_of(browser, "status") == ""
    assert text_of(browser, "certificate") == str(model.certificate_)
    site.requests.clear()
    changes = [
        {},
        {"age": 19, "visits a month": 0, "plan": "basic", "title": "Mr"},
        {"age": 75, "visits a month": 6},
        {"age": np.nan, "height in cm": 181.5, "plan": ""},
    ]
    shown = set()
    for change in changes:
        row = SCRIPT.EXAMPLE | change
        fill(browser, row)
        released = json.loads(text_of(browser, "released"))
        assert list(released) == list(model.get_feature_names_out())
        assert list(released.values()) == model.transform(pd.DataFrame([row]))[0].tolist()
        shown.add(tuple(released.values()))
    assert len(shown) > 1
    fill(browser, SCRIPT.EXAMPLE | {"age": "4e"})
    assert text_of(browser, "released") == 'Nothing. "age" must be a number.'
    assert site.requests == []


def test_names_stay_text_and_an_unreadable_row_is_not_released(browser, site, routing):
    name = "<b>town</b>"
    towns = pd.DataFrame({name: 5 * ["<i>a</i>", "b", "c", "d"]})
    model = make_pipeline(OneHotEncoder(), RDCADesensitizer(output="features"))
    model.fit(towns, sensitive_features=5 * [0, 0, 1, 1])
    exported = to_onnx(model, towns)
    (site.folder / "model.onnx").write_bytes(exported.SerializeToString())
    description = {
        "metadata": {entry.key: entry.value for entry in exported.metadata_props},
        "example": {name: "b"},
        "choices": {name: towns[name].tolist()},
    }
    (site.folder / "model.json").write_text(json.dumps(description))
    open_page(browser, site)
    assert f"{name}_<i>a</i>" in json.loads(text_of(browser, "released"))
    assert browser.find_elements(By.CSS_SELECTOR, "b, i") == []
    fill(browser, {name: ""})
    assert text_of(browser, "released").startswith("Nothing. The model cannot read this row")


def test_a_page_without_its_model_says_what_to_run(browser, site):
    open_page(browser, site)
    assert "run python make_model.py" in text_of(browser, "status")


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (RDCADesensitizer(), (16,)),
        (UtilityDesensitizer(n_fourier=100, random_state=0), (16,)),
        (GeneralDesensitizer(n_steps=5, n_prototypes=12, random_state=0), (16,)),
        (DisPNet(max_epochs=1, random_state=0), (16,)),
        (DisPNet("small_conv", max_epochs=1, random_state=0), (1, 4, 4)),
    ],
    ids=["rdca", "utility", "general", "dispnet", "dispnet on images"],
)
def test_each_desensitizer_runs_in_the_browser(browser, site, model, shape):
    X, y, private = leaky_table(100, 16)
    X = X.reshape(-1, *shape)
    model.fit(X, y, sensitive_features=private)
    open_page(browser, site)
    for dtype in ["float32", "float64"] if X.ndim == 2 else ["float32"]:
        rows = X.astype(dtype)
        file = f"{dtype}.onnx"
        (site.folder / file).write_bytes(to_onnx(model, rows).SerializeToString())
        found = browser.execute_async_script(RUN_MODEL, file, dtype, rows.ravel().tolist(), X.shape)
        assert isinstance(found, list), found
        np.testing.assert_allclose(found, model.transform(rows).ravel(), atol=1e-4)
