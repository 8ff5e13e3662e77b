"""Each result as the sections of a report."""
