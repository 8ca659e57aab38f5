"""hilaws against the plain Hypothesis suite: `python benchmarks/against_plain.py`.

Runs plain_suite.py, then hilaws's laws for the same five properties on as many distinct
signatures, with an empty cache and then a warm one. Each run is a process of its own, and
its CPU time includes starting Python and JAX. The last line is JSON.
"""

import argparse
import json
import sys
import tempfile

from measuring import PYTHON, ROOT, measure

from hilaws.generate.cases import PROFILES, Profile
from hilaws.run.options import Options

CHECKS = {
    "lowering": "qarray/lowering.round_trip_keeps_the_view/quantize",
    "invariants": "qarray/invariants.matches_the_model/quantize",
    "gradient": "qarray/autodiff.grad_matches_finite_differences/matmul_q",
    "batching": "qarray/vmap.equals_the_loop/quantize",
    "sharding": "qarray/sharding.values_equal_unsharded/quantize",
}
ROUNDS = 16  # of the default profile's plans; the signatures that are not needed are left out
EXAMPLES = PROFILES["ci"].examples  # for each program


def run_laws(seed, examples, wanted):
    from hilaws.run import catalogue, engine  # noqa: PLC0415  (only the child pays for JAX)
    from properties.subjects import QARRAY  # noqa: PLC0415

    options = Options(profile=Profile("", 0, ROUNDS, examples), seed=seed, failures=None)
    counts = {}
    for name, check_id in CHECKS.items():
        check = catalogue.find(QARRAY, check_id)
        *compiled, eager = check.cases(options.profile, seed)
        result = engine.run(check, options, cases=[*compiled[: wanted[name]], eager])
        if result.status != "passed" or result.signatures < wanted[name]:
            sys.exit(f"{check_id} is {result.status} on {result.signatures} signatures")
        counts[name] = {"signatures": result.signatures, "examples": result.examples}
    print(json.dumps({"properties": counts}))


def timed(folder, script, *arguments):
    """The counts that a script prints, and its CPU seconds."""
    usage = measure(folder, PYTHON, ROOT / "benchmarks" / script, *arguments)
    return json.loads(usage.output.splitlines()[-1])["properties"], round(usage.cpu, 2)


def total(counts, what):
    return sum(count[what] for count in counts.values())


def main(seed, examples):
    with tempfile.TemporaryDirectory() as folder:
        plain, baseline = timed(folder, "plain_suite.py", seed)
        wanted = json.dumps({name: count["signatures"] for name, count in plain.items()})
        child = __file__, "--seed", seed, "--examples", examples, "--signatures", wanted
        (ours, cold), (_, warm) = (timed(folder, *child) for _ in range(2))
    for name in CHECKS:
        print(f"{name:11} plain {plain[name]}, hilaws {ours[name]}")
    rate = (total(ours, "examples") / cold) / (total(plain, "examples") / baseline)
    print(f"CPU time: {cold / baseline:.2f} of the baseline's cold, {warm / baseline:.2f} warm")
    print(f"examples per CPU second, cold: {rate:.0f} times the baseline's")
    figures = {"baseline_cpu_seconds": baseline, "cold_cpu_seconds": cold, "warm_cpu_seconds": warm}
    print(json.dumps(figures | {what: total(ours, what) for what in ("signatures", "examples")}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=EXAMPLES, help="for each program")
    parser.add_argument("--signatures", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.signatures:
        run_laws(args.seed, args.examples, args.signatures)
    else:
        main(args.seed, args.examples)
