# Builds once, runs one tier over four shards, and merges their reports into one verdict.
#
# Set these in the pipeline or in its schedule. ci/pipelines/step has the defaults.
#   on a card   QUEUE=rocm PRESET=rocm IMPL=builtin-rocm
#   nightly     TIER=comprehensive SEED=fresh
# For a tag such as v0.1.0 it also publishes the wheel, with the PyPI token in TWINE_PASSWORD.
agents:
  queue: ${QUEUE:-default}

steps:
  - label: Build
    key: build
    commands:
      - ci/pipelines/step build
      - buildkite-agent meta-data set seed "$$(ci/pipelines/step seed)"
    artifact_paths: quantcheck.tar.gz
    timeout_in_minutes: 90

  - label: Shard %n
    key: shard
    depends_on: build
    parallelism: 4
    commands:
      - buildkite-agent artifact download quantcheck.tar.gz .
      - export SEED="$$(buildkite-agent meta-data get seed)"
      - ci/pipelines/step shard "$$((BUILDKITE_PARALLEL_JOB + 1))/$$BUILDKITE_PARALLEL_JOB_COUNT"
    artifact_paths: reports/**/*
    timeout_in_minutes: 180
    # Status 2 is trouble with the machine. A failed check is 1, and is never retried.
    retry:
      automatic:
        - exit_status: 2
          limit: 1

  - label: Merge
    key: merge
    depends_on:
      - step: build
      - step: shard
        allow_failure: true
    commands:
      - buildkite-agent artifact download quantcheck.tar.gz .
      - buildkite-agent artifact download "reports/*" . --step shard
      - ci/pipelines/step merge
    artifact_paths: reports/merged/*
    timeout_in_minutes: 15

  - label: Wheel
    depends_on: merge
    if: build.tag =~ /^v/
    # The agent must run Debian 12.
    agents:
      queue: default
    commands:
      - ci/wheel
      - build-wheel/tools/bin/pip install --quiet twine
      - build-wheel/tools/bin/twine upload --non-interactive dist/*.whl
    artifact_paths: dist/*.whl
    timeout_in_minutes: 60
