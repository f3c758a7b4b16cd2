"""Loops that feed a pipeline: from a file, a backtest or Kafka."""
