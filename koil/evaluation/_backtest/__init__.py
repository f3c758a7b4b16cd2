"""A backtest as its user sees it: the call, the figures, and the report."""
