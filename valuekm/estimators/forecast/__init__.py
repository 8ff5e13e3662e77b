"""What the customers in a log will bring, with limits from backtests. Start at `projection`."""
