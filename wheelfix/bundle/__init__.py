"""`--bundle`: what to keep from a bundler, running it, and checking what it did."""
