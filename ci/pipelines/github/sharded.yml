# Builds once, runs one tier over four shards, and merges their reports into one verdict. The other
# workflows in this folder call it.
name: Sharded run

on:
  workflow_call:
    inputs:
      runner:
        description: The runner's labels, as a JSON list
        type: string
        default: '["ubuntu-latest"]'
      container:
        description: The image to run in, or nothing for the runner itself
        type: string
        default: debian:12
      preset:
        type: string
        default: default
      impl:
        type: string
        default: builtin
      tier:
        type: string
        default: standard
      seed:
        description: A number, or `fresh`
        type: string
        default: "1"

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  PRESET: ${{ inputs.preset }}
  IMPL: ${{ inputs.impl }}
  TIER: ${{ inputs.tier }}

jobs:
  build:
    runs-on: ${{ fromJSON(inputs.runner) }}
    container: ${{ inputs.container }}
    timeout-minutes: 90
    outputs:
      seed: ${{ steps.seed.outputs.seed }}
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: ci/pipelines/step build
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ inputs.impl }}-install
          path: quantcheck.tar.gz
          overwrite: true
      - name: Choose one seed for all the shards
        id: seed
        env:
          SEED: ${{ inputs.seed }}
        run: |
          seed=$(ci/pipelines/step seed)
          echo "seed=$seed" | tee --append "$GITHUB_OUTPUT"

  shard:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    runs-on: ${{ fromJSON(inputs.runner) }}
    container: ${{ inputs.container }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: ${{ inputs.impl }}-install
      - name: Run
        env:
          SEED: ${{ needs.build.outputs.seed }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # Status 2 is trouble with the machine. A failed check is 1, and is never retried.
        run: |
          ci/pipelines/step shard "$SHARD" && exit
          status=$?
          ((status == 2)) || exit "$status"
          ci/pipelines/step shard "$SHARD"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.impl }}-shard-${{ matrix.shard }}
          path: reports
          overwrite: true

  merge:
    needs: [build, shard]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ${{ fromJSON(inputs.runner) }}
    container: ${{ inputs.container }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: ${{ inputs.impl }}-install
      - uses: actions/download-artifact@v4
        with:
          pattern: ${{ inputs.impl }}-shard-*
          merge-multiple: true
          path: reports
      - name: Merge
        run: ci/pipelines/step merge
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.impl }}-report
          path: reports/merged
          overwrite: true
