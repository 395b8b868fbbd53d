"""Python source: finding handlers that swallow a load error, and making them speak."""
