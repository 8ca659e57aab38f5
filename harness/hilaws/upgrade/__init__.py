"""Running the same cases on several JAX releases, and reporting what changed."""
