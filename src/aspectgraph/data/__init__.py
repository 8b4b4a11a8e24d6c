"""Download, read, split and store review data, and write output tables."""
