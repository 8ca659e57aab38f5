"""From a failure's evidence and the ledgers to its verdict."""

from dataclasses import replace

from hilaws import releases
from hilaws.blame import ledger, proof
from hilaws.blame.failures import UNLISTED, Failure
from hilaws.blame.outcomes import Outcome
from hilaws.laws.checks import Check


def judged(check: Check, found: Outcome, ledgers: bool, strict: bool) -> Failure | str:
    """The failure with its blame, and why it is known if it is. Or why it is nobody's fault.

    Without `ledgers` nothing is known. If `strict`, only what a ledger lists is.
    """
    failure = found.failure
    assert failure
    if found.place and found.place.in_judging:
        return replace(failure, blame="hilaws", hook="", primitive="")
    if ledgers and (
        reason := ledger.reason_for(ledger.own_entries(check.subject), check.id, failure)
    ):
        failure = replace(failure, ledger=reason)
    elif excuse := proof.unclaimed(check, found):
        return excuse
    shown = proof.proof_against_jax(check, found)
    listed = shown and ledger.reason_for(ledger.jax_limits(), check.id, shown)
    if not (failure.ledger or listed) and (excuse := proof.impossible(check, found)):
        return excuse
    if not shown:
        return failure
    said = shown.problem.splitlines()[0]
    failure = replace(failure, blame="jax", hook="", primitive="", control=said)
    if found.place and found.place.in_harness and not found.place.hook:
        return replace(failure, blame="hilaws")
    if failure.ledger or not ledgers:
        return failure
    if listed:
        return replace(failure, ledger=listed)
    if releases.running() > releases.SUPPORTED[-1]:
        advice = (
            f"JAX {releases.running()} is newer than hilaws knows, which is up to "
            f"{releases.SUPPORTED[-1]}: upgrade hilaws, or list this in the subject's ledger"
        )
        return replace(failure, advice=advice)
    if strict:
        return replace(failure, advice="no ledger names this fault of JAX's: list it in one")
    what = f"{shown.error} at {shown.place}" if shown.place else "a wrong answer"
    return replace(failure, ledger=f"{UNLISTED}: {what}")
