"""The whole-data-set path: stock data sets with stock chains, read in bulk with no Python for each sample."""
