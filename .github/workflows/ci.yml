name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
      - run: .ci/run

  # Every supported release, a quarter of the checks on each machine.
  matrix:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
      - run: pip install .
      # Status 1 means that some release broke something, which is JAX's history.
      - run: hilaws matrix '>=0.9.2,<=0.12.2' --shard ${{ matrix.shard }}/4 --json shard-${{ matrix.shard }}.json || [ $? = 1 ]
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: |
            shard-${{ matrix.shard }}.json
            .hilaws/failures
          include-hidden-files: true

  report:
    needs: matrix
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
      - run: pip install .
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
      # A missing shard is status 2.
      - run: hilaws merge shard-*.json --json matrix.json --markdown "$GITHUB_STEP_SUMMARY" --html matrix.html || [ $? = 1 ]
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: matrix
          path: matrix.*
      - name: Every release is green, apart from what the ledger knows
        run: jq -e '[.sides[] | select(.state != "checked" or any(.results[]; .status == "failed" or .status == "inconclusive")) | .name] | debug | length == 0' matrix.json

  # The newest release, and the defaults that are coming after this one.
  ahead:
    if: ${{ github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        side: [latest, next]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
      - run: pip install .
      - run: hilaws upgrade 0.12.2 ${{ matrix.side }} --json upgrade.json --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.side }}
          path: |
            upgrade.json
            .hilaws/failures
          include-hidden-files: true
