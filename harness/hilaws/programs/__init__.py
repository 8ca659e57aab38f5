"""Generated programs: graphs of a subject's ops, wrapped in JAX's transformations."""
