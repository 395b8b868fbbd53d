"""Fixtures built in code, and readers that share nothing with wheelfix."""
