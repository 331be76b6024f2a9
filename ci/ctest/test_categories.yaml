# ctest reads this file each time it starts, and makes an entry of each property that a category
# selects: see docs/rocm-ci.md. Patterns are globs over the ids of `quantcheck list properties`.
#
# A category is a tier, and its entries get the labels of the tiers above it too. It may also have
# `extra_args`, for `quantcheck run`, and `allow_skip`: patterns for the entries that may check
# nothing without failing. To keep properties off a family of cards:
#
# exclude_gpu:
#   exclude_gpu_gfx11X:
#     test_patterns:
#       - "fp8.gemm*"
#     labels:
#       - "quick"

test_categories:
  quick:
    description: "Sizes around the tile, with a fixed seed"
    test_patterns:
      - "*"
    exclude:
      # These need a real checkpoint or its config.
      - "*.checkpoint*"
      - "*.real_*"
      # This suite starts at the comprehensive tier.
      - "large.*"
    allow_skip:
      # A card with no WMMA path has nothing to switch off.
      - "kquant.scalar_switch"
      # The kernels may rightly refuse every one of its cases.
      - "*.undeclared"
    labels:
      - "quick"

  standard:
    description: "For pull requests: four times the cases, and larger, with a fixed seed"
    test_patterns:
      - "*"
    exclude:
      - "*.checkpoint*"
      - "*.real_*"
      - "large.*"
    allow_skip:
      - "kquant.scalar_switch"
      - "*.undeclared"
    labels:
      - "standard"

  comprehensive:
    description: "Nightly: 16 times the cases, and offsets beyond 2^31, with a fresh seed"
    test_patterns:
      - "*"
    exclude:
      - "*.checkpoint*"
      - "*.real_*"
    allow_skip:
      - "kquant.scalar_switch"
      - "*.undeclared"
    labels:
      - "comprehensive"

  full:
    description: "64 times the cases, at the largest sizes, with a fresh seed"
    test_patterns:
      - "*"
    exclude:
      - "*.checkpoint*"
      - "*.real_*"
    allow_skip:
      - "kquant.scalar_switch"
      - "*.undeclared"
    labels:
      - "full"

execution_settings:
  # Seconds for one entry.
  category_timeouts:
    quick: 300
    standard: 1800
    comprehensive: 7200
    full: 28800
