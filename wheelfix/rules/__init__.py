"""One module for each kind of fault: a resolved package in, findings and their edits out."""
