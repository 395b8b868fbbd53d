"""Reading and writing zip files, with access to their compressed bytes."""
