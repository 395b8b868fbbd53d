"""Files and their install paths: wheels and installed distributions behind one interface."""
