"""What ranks splits: a file for each criterion, and one line for it in `registry`."""
