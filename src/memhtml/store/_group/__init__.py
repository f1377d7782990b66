"""Several stores that are read as one."""
