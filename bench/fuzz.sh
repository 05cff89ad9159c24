#!/usr/bin/env bash
# Usage: scripts/bench fuzz [speed | mutants [SEEDS] | sound [CASES]]
exec fuzz_bench "$@"
