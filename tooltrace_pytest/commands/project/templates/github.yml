name: tooltrace

on:
  pull_request:
  workflow_dispatch:
  # Pull requests reuse the baseline's replies. This run pays for a live sweep each week, and grows the baseline.
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

concurrency:
  group: tooltrace-${{ github.ref }}
  cancel-in-progress: true

jobs:
  sweep:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [%{indexes}]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - name: Install
        run: |
          %{install}
      - name: Run this shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
          %{secret}
        run: |
          %{sweep}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: tooltrace-shard-${{ matrix.shard }}
          path: |
            tooltrace-shards
            tooltrace-junit
          overwrite: true

  gate:
    needs: sweep
    # Also after a failed shard, since a skipped job would satisfy a required check.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - uses: actions/download-artifact@v8
        with:
          pattern: tooltrace-shard-*
          merge-multiple: true
      - name: Install
        run: |
          %{install}
      - name: Merge the shards and compare with the baseline
        run: |
          %{gate}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: tooltrace-results
          path: |
            tooltrace-results
            tooltrace-baselines
          overwrite: true
