name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  # The CPU builds of torch: PyPI's Linux builds bring gigabytes of CUDA.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The API check compares with the last release tags.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install actionlint
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: bash .ci/run

  tests:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.dependencies }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14"]
        dependencies: [newest]
        include:
          - { os: ubuntu-latest, python: "3.11", dependencies: lowest }
          - { os: ubuntu-24.04-arm, python: "3.13", dependencies: newest }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        run: |
          python -m pip install --upgrade pip packaging
          python .ci/dependencies.py ${{ matrix.dependencies }} > "$RUNNER_TEMP/requirements.txt"
          python -m pip install --requirement "$RUNNER_TEMP/requirements.txt"
      - run: python -m pytest -n auto
