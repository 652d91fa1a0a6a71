name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # Ubuntu packages Chromium only as a snap.
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      # Only the models: pip's cache would hold a llama.cpp built for another runner's CPU.
      - uses: actions/cache@v5
        with:
          path: ~/.cache/reame-tests
          key: models-${{ hashFiles('reame/models/catalog.py') }}
      - name: Install Docker Compose, whose `config` a test runs
        run: |
          plugins=/usr/local/bin
          curl -fsSL -o "$plugins/docker-compose" \
            "https://github.com/docker/compose/releases/latest/download/docker-compose-linux-$(uname -m)"
          chmod +x "$plugins/docker-compose"
      - run: .ci/run
