# The pipeline that every release-*.yml calls. PyPI accepts no trusted publishing from inside a
# reusable workflow, so each caller does the upload itself, from this workflow's artifact.
name: Check, build and test a release

on:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The API check compares with the previous release tag.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --upgrade pip build griffe packaging
      - name: Check the tag, build, and test the wheel in a clean environment
        run: python .ci/release.py "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist/${{ github.ref_name }}
          if-no-files-found: error
