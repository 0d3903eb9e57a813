name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    # Tests and examples that need the real data sets skip here: see docs/contributing.md.
    name: make ${{ matrix.targets }} (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", targets: test docs examples browser package }
          - { python: "3.11", targets: minimum }
          - { python: "3.12", targets: demo test }
          - { python: "3.13", targets: demo test }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: make ${{ matrix.targets }}
