name: No GPU

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  emulated:
    uses: ./.github/workflows/sharded.yml
