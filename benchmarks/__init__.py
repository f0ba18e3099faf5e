"""Runs the same DAG files through Tradewind and its peers. See docs/performance.md."""
