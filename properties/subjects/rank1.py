from hilaws import Dense, Hi, Mapping, Op, Partitioning, Refusal, Subject
from hitypes.rank1 import Rank1P, Rank1Spec, factors, materialize, matmul_r1, outer


def product(column, row):
    return column[..., :, None] * row[..., None, :]


RANK1 = Subject(
    "rank1",
    make=outer,
    view=materialize,
    ops=[
        Op(outer, Dense("... m"), Dense("... n"), model=product),
        Op(matmul_r1, Dense("m k"), Hi("k", "n"), model=lambda x, r: x @ r),
        # A view doesn't say how its scale is shared between the factors, but their product does.
        Op(
            lambda r: product(*factors(r)),
            Hi("m", "n"),
            model=lambda r: r,
            name="factors",
            unsupported=["autodiff"],
        ),
    ],
    refusals=[
        Refusal("unlike_stacks", outer, Dense("a m"), Dense("b n"), match="like stacks"),
        Refusal("other_k", matmul_r1, Dense("m k"), Hi("j", "n"), match=r"\[m,k\] and \[k,n\]"),
    ],
    mapping=Mapping(Rank1Spec()),
    partitioning=Partitioning(Rank1P.of, split="... m n"),
)
