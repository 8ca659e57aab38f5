"""The laws that hold for every hi type, in modules by family or by hook."""
