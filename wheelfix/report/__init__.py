"""What happened to a package, and its forms: text, a tree, JSON and GitHub annotations."""
