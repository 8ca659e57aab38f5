"""Scripts that reproduce a failure, each seen to do so before it is offered.

Programs are closures, so a script is written by following what they refer to (`source`).
The first try copies the user's code, and needs only JAX. Copying can't be right for all of
Python, and needn't be: if that script doesn't fail in the same way in a process of its own
(`verifying`), the second try imports the user's code instead.
"""
