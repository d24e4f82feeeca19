# Builds the wheels and the sdist, tries each on its own platform, and for a tag such as v0.2.0 publishes them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: .ci/run

  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --target aarch64-unknown-linux-gnu,aarch64-apple-darwin && rustup default 1.95
      - run: make dist
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/forebay-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  check:
    needs: build
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, file: "*x86_64.whl" }
          - { runner: ubuntu-24.04, file: "*.tar.gz" }
          - { runner: ubuntu-24.04-arm, file: "*aarch64.whl" }
          - { runner: macos-15, file: "*arm64.whl" }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: release/check dist/${{ matrix.file }}

  publish:
    if: github.ref_type == 'tag'
    needs: [test, check]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
