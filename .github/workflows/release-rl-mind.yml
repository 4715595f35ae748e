name: Release rl-mind

on:
  push:
    tags: ["rl-mind-v[0-9]*"]

permissions:
  contents: read

jobs:
  release:
    uses: ./.github/workflows/release.yml

  publish:
    needs: release
    runs-on: ubuntu-latest
    environment: pypi-rl-mind
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
