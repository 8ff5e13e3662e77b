"""Properties that hold for every declared analysis: one business gives one answer."""
