# Builds and tries the wheel for each change, and publishes it on PyPI for a tag such as v0.1.0.
# On PyPI, name this workflow and the environment `pypi` as the project's trusted publisher.
name: Wheel

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ci/wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          overwrite: true

  publish:
    needs: build
    if: ${{ github.ref_type == 'tag' }}
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
