"""DMN files: their decision tables as rules, and edits put back into them."""
