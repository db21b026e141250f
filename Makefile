PYTHON ?= python3
BIN := .venv/bin
JS_BIN := .tools/javascript/node_modules/.bin

.PHONY: demo test test-slow lint bench clean

demo: .venv/.installed
	$(BIN)/boardkit demo

# Compiled first, since the tests start many processes and bytecode may be switched off.
test: MARKS := not slow
test-slow: MARKS := slow
test-slow: .venv/.installed-frameworks
test test-slow: .venv/.installed-dev
	$(BIN)/python -m compileall -q boardkit cli
	$(BIN)/pytest -n 4 --dist worksteal -m '$(MARKS)'

bench: .venv/.installed-dev .tools/obsigna/.installed .tools/peers/.installed
	$(BIN)/python -m compileall -q boardkit cli
	$(BIN)/python benchmarks/tasks.py
	$(BIN)/python benchmarks/verify.py
	$(BIN)/python benchmarks/client.py
	$(BIN)/python benchmarks/summaries.py
	$(BIN)/python benchmarks/checker_page.py
	$(BIN)/python benchmarks/guards.py
	$(BIN)/python benchmarks/private.py
	$(BIN)/python benchmarks/git_board.py
	mkdir -p .tools/bin && bash -c 'source .ci/setup/durable-streams.sh'
	$(BIN)/python benchmarks/server.py

lint: .venv/.installed-dev .tools/javascript/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports
	$(JS_BIN)/biome check --error-on-warnings
	$(JS_BIN)/tsc

clean:
	rm -rf .venv dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

.venv/.installed-frameworks: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,test-frameworks]'
	touch $@

.tools/javascript/.installed: .ci/setup/javascript.sh
	PATH="$$PWD/.tools/bin:$$PATH" bash -e $<

.tools/obsigna/.installed:
	$(PYTHON) -m venv .tools/obsigna
	.tools/obsigna/bin/pip install --quiet --disable-pip-version-check 'obsigna==0.16.*'
	touch $@

.tools/peers/.installed:
	$(PYTHON) -m venv .tools/peers
	.tools/peers/bin/pip install --quiet --disable-pip-version-check 'dbos==3.9.*' huey
	touch $@
