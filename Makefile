# Each target builds the virtual environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
DEV := .venv/bin
INSTALL = -m pip install --quiet --disable-pip-version-check
EDITABLE = --config-settings editable_mode=compat -e
# Two test processes with one thread each are quicker than one with two.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(1)/python -m pytest -n 2 --dist loadgroup
NEED_TORCH := deep desensitizers/test_general.py desensitizers/test_tensors.py datasets/test_training.py datasets/test_image_scripts.py

.PHONY: demo test docs examples browser package minimum gpu ci clean

demo: .venv-demo/installed  ## Desensitize and attack scikit-learn's digits
	@.venv-demo/bin/python -m privsub

test: .venv/installed  ## Lint, check types and run the tests
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(call PYTEST,$(DEV))

docs: .venv/installed  ## Build the manual in docs/_build/html
	$(DEV)/sphinx-build -q -W --keep-going -b html docs docs/_build/html

examples: .venv/installed  ## Run every code block of the docs, every script and the notebooks
	$(call PYTEST,$(DEV)) tests/slow/test_examples.py

browser: .venv/installed  ## Run the browser example in Chromium and Firefox; needs npm and their drivers
	npm ci --prefix examples/browser --ignore-scripts
	$(DEV)/python -m pytest tests/slow/test_browser.py

package: .venv/installed  ## Build the wheel and the sdist, and install them as a user would
	$(call PYTEST,$(DEV)) tests/slow/test_package.py

# onnxscript runs only under torch, so its oldest release borrows the torch of the other environment.
minimum: .venv-minimum/installed .venv/installed  ## Run the core tests on the oldest supported dependencies
	$(call PYTEST,.venv-minimum/bin) $(addprefix --ignore=tests/,$(NEED_TORCH))
	PYTHONPATH=.venv-minimum/onnxscript $(DEV)/python -m pytest tests/export/test_networks.py -k "table or images"

# It resumes where it stopped. MINUTES=10 stops within that time, and SCALE=toy needs no GPU.
SCALE ?= paper
OUTPUT ?= build/gpu
gpu: .venv/installed  ## Run the CUDA tests, the paper's biased-MNIST recipe and the GPU timings
	@$(DEV)/python -m benchmarks.gpu --scale $(SCALE) --output "$(OUTPUT)" $(if $(MINUTES),--minutes $(MINUTES))

ci: test demo docs examples browser package minimum

clean:
	rm -rf .venv .venv-demo .venv-minimum build dist docs/_build

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) $(EDITABLE) .
	@touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(DEV)/python $(INSTALL) "pip>=25.1"
	$(DEV)/python $(INSTALL) -c constraints.txt $(EDITABLE) ".[all]" --group test --group wrapped --group lint --group docs
	@touch $@

.venv-minimum/installed: pyproject.toml constraints-minimum.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) "pip>=25.1"
	$(@D)/bin/python $(INSTALL) -c constraints-minimum.txt $(EDITABLE) ".[images,plot,dask,cli,onnx]" --group test
	$(@D)/bin/python $(INSTALL) -c constraints-minimum.txt --upgrade --no-deps --target $(@D)/onnxscript onnxscript
	@touch $@
