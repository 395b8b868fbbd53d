"""What happened to a package, and its forms: text, a tree, a diagram, JSON and annotations."""
