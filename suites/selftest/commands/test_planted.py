"""Faults and correct variants that were written without a look at the generators."""

import pytest
from support import plugin, quantcheck

# The cheap properties first, since a fault is done with at the first that fails.
ORDER = {
    "linear": "whole_path exact magnitudes fences state probes sizes batch_sizes",
    "moe": "exact whole_path magnitudes state fences gain probes sizes",
}
# What tells one way of rounding from another. `ci/soak variants` runs every property.
OF_ROUNDING = (
    "linear.whole_path linear.probes linear.exact linear.magnitudes "
    "moe.probes moe.exact moe.gain moe.magnitudes"
)


def listed(name, option):
    printed = quantcheck("run", "--impl", plugin(name), "--set", f"{option}=list", status=2).stderr
    return [line.split(": ")[-1].split() for line in printed.splitlines() if line.strip()]


FAULTS = listed("planted_faults", "fault")
VARIANTS = [name for (name,) in listed("correct_variants", "variant")]


def test_there_are_enough():
    assert len(FAULTS) >= 40
    assert len(VARIANTS) >= 20


@pytest.mark.parametrize(("fault", "operation", "dtype"), FAULTS, ids=[row[0] for row in FAULTS])
def test_the_quick_tier_catches_a_fault(fault, operation, dtype):
    suite = operation.split(".")[0]
    options = ["--impl", plugin("planted_faults"), "--set", f"fault={fault}"]
    options += ["--set", f"dtype={dtype}"]
    results = (
        quantcheck("run", *options, "--suite", f"{suite}.{name}", status=(0, 1))
        for name in ORDER[suite].split()
    )
    failed = next((result.stdout for result in results if result.returncode == 1), "")
    assert "FAILED" in failed
    assert "edge classes" not in failed


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_correct_variant_raises_no_alarm(variant):
    dtype = ("bfloat16", "float16")[VARIANTS.index(variant) % 2]
    options = ["--set", f"variant={variant}", "--set", f"dtype={dtype}"]
    options += [word for name in OF_ROUNDING.split() for word in ("--suite", name)]
    quantcheck("run", "--impl", plugin("correct_variants"), *options)
