"""What the command line, the magics, the explorer and the reports share."""
