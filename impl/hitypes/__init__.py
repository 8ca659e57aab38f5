"""Small, complete JAX hi types: the subjects that hilaws ships with."""
