"""A package with every need bound, and why. Nothing here reads a file or looks at the host."""
