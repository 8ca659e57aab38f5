from hilaws import Dense, Hi, Mapping, Op, Partitioning, Subject
from hilaws.control import BoxP, BoxSpec, box, unbox


def scale_rows(value, factors):
    return box(unbox(value) * factors[:, None])


CONTROL = Subject(
    "control",
    make=box,
    view=unbox,
    ops=[
        Op(box, Dense("... n"), model=lambda x: x),
        Op(unbox, Hi("... n"), model=lambda x: x),
        Op(scale_rows, Hi("m n"), Dense("m"), model=lambda x, factors: x * factors[:, None]),
    ],
    mapping=Mapping(BoxSpec, axes=(0, 1)),
    partitioning=Partitioning(BoxP, split="... m n"),
)
