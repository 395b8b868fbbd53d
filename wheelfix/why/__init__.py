"""`wheelfix why`: from an error on the screen to the fault in an environment. Nothing is run."""
