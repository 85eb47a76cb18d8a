name: check

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      # The test hosts need mount namespaces and chroot; --init reaps what the hook tests kill.
      options: --privileged --init
    steps:
      - name: Install git, without which the checkout is no repository
        run: apt-get update -qq && apt-get install -qq --no-install-recommends ca-certificates git
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # tests/compat installs an earlier commit
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Own the checkout, or git refuses it
        run: chown -R root:root .
      # check.sh takes Python 3.15 from conda-forge, because setup-python builds for Ubuntu only.
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # tests/compat installs an earlier commit
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - name: Run the tests that need no Linux
        # With CI unset, a test skips when its program (busybox, vagrant) is missing.
        run: >-
          env -u CI ./check.sh tests/deploy/test_*.py tests/pack tests/repo
          -m "not privileged" -k "not over_ssh"
      - name: Set up the runner as a user's Mac
        if: ${{ !cancelled() }}
        run: |
          git config --global user.name CI
          git config --global user.email ci@example.invalid
          ./setup.sh --machine mac
          export PATH="$HOME/.local/bin:$PATH"
          afleet doctor
          claude --version
          tmux -V
