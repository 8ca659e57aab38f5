"""Tying a failure to a change in the hijax API."""

import difflib
import re

from hilaws.upgrade.reports import Api


def _members(api: Api, name: str) -> set[str]:
    return {key.partition(".")[2] for key in api if key.startswith(f"{name}.")}


def successor(name: str, old: Api, new: Api) -> str | None:
    """The new name that took the place of `name`: a class with its hooks, or a like name."""
    added = [key for key in new if key not in old and "." not in key]
    if hooks := _members(old, name):
        best = max(added, key=lambda key: len(hooks & _members(new, key)), default=None)
        return best if best and 2 * len(hooks & _members(new, best)) > len(hooks) else None
    return next(iter(difflib.get_close_matches(name, added, 1)), None)


def _renamed(old: Api, new: Api) -> Api:
    """`old`, with the hooks of each renamed class under its new name."""
    names = {key: successor(key, old, new) for key in old if "." not in key and key not in new}
    parts = ((key.partition("."), value) for key, value in old.items())
    return {
        ((hook and names.get(cls)) or cls) + dot + hook: value for (cls, dot, hook), value in parts
    }


def diff(old: Api, new: Api) -> str:
    before = _renamed(old, new)
    lines = []
    for key in sorted(before.keys() | new.keys()):
        if before.get(key) != new.get(key):
            lines += [
                f"{sign} {key}{api[key]}" for sign, api in (("-", before), ("+", new)) if key in api
            ]
    return "\n".join(lines)


def explain(problem: str, old: Api, new: Api) -> tuple[str, str] | None:
    """The changed symbol that `problem` names, and what became of it."""
    before = _renamed(old, new)
    for key in sorted(before, key=len, reverse=True):
        cls, _, hook = key.partition(".")
        # A hook's name is an everyday word, so it counts only as a call or in quotes.
        pattern = rf"\b{hook}\(\)|`{hook}`|'{hook}'" if hook else rf"\b{cls}\b"
        if before[key] != new.get(key) and re.search(pattern, problem):
            if key in new:
                return key, f"{key}{before[key]} is now {key}{new[key]}"
            other = successor(key, old, new)
            return key, f"{key} is gone" + (f": use {other}" if other else "")
    # The base class asks for a hook that a removed one used to stand in for.
    asked = re.search(r"must implement `(\w+)`", problem)
    gone = [
        k for k in before if asked and k not in new and k.partition(".")[2].startswith(asked[1])
    ]
    return (gone[0], f"{gone[0]} is gone: write `{asked[1]}`") if asked and gone else None
