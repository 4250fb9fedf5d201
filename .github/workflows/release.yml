name: Release

# A tag publishes. A run by hand, or a change to the packaging, only builds and tests.
on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [pyproject.toml, setup.py, MANIFEST.in, "sse_native/**", .github/workflows/release.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    if: github.event_name == 'push'
    uses: ./.github/workflows/test.yml

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install "cibuildwheel~=4.4"
      - run: cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist/*.whl

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install build twine
      - name: Build the sdist, and from it the pure wheel
        run: python -m build && twine check --strict dist/*
        env:
          SSE_EVENTS_PURE_WHEEL: "1"
      - name: The pure wheel runs
        run: pip install dist/*-py3-none-any.whl && sse-events inspect examples/chat.sse
      - name: The sdist compiles
        run: |
          pip install --force-reinstall dist/*.tar.gz
          SSE_EVENTS_BACKEND=native sse-events --version
      - name: The tag is the version
        if: github.event_name == 'push'
        run: test -f "dist/sse_events-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-source
          path: dist/*

  publish:
    if: github.event_name == 'push'
    needs: [test, wheels, source]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # Trusted publishing: no token is stored.
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
