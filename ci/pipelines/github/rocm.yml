name: ROCm

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  card:
    # Not for forks. One can edit this line, so have the repository require approval for them too.
    if: ${{ github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository }}
    uses: ./.github/workflows/sharded.yml
    with:
      runner: '["self-hosted", "linux", "rocm"]'
      container: ""
      preset: rocm
      impl: builtin-rocm
