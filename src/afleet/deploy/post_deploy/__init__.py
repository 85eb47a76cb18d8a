"""Steps that run in afleet's own interpreter after the files are written."""
