"""Python source: what it imports and loads, and making a silent handler speak. None is run."""
