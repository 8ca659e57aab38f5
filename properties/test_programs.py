import hilaws

from .subjects import ALL, CONTROL, QARRAY

test_law = hilaws.parametrize(ALL, "programs.each_transformation", "programs.each_checking_mode")
# The pairs are most of the cost. `hilaws check` and `hilaws matrix` run them on the others too.
test_pair = hilaws.parametrize([QARRAY, CONTROL], "programs.each_pair")
