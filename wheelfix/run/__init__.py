"""One run: its inputs, its threads, and the pipeline that each package goes through."""
