"""Metrics, bootstrap intervals and the tables behind them."""
