"""Models of the glibc, musl and dyld library search. Nothing here looks at the host."""
