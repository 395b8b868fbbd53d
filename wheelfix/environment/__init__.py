"""Whatever lies outside the package that is being checked.

`installed.Environment` holds the distributions of one interpreter, and a `siblings.Sibling` lists
the libraries of another wheel or of a site-packages. From those, `surroundings` picks what the
dependencies of one package could come across.
"""
