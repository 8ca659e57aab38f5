import hilaws

from .subjects import ALL

test_law = hilaws.parametrize(ALL, "programs")
