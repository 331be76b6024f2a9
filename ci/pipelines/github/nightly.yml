name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of the run to repeat
        default: fresh

permissions:
  contents: read

jobs:
  emulated:
    uses: ./.github/workflows/sharded.yml
    with:
      tier: comprehensive
      seed: ${{ inputs.seed || 'fresh' }}

  card:
    uses: ./.github/workflows/sharded.yml
    with:
      runner: '["self-hosted", "linux", "rocm"]'
      container: ""
      preset: rocm
      impl: builtin-rocm
      tier: comprehensive
      seed: ${{ inputs.seed || 'fresh' }}
