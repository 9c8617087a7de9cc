"""The data sets that compjax knows by name: SCAN, MNIST, COGS and its relatives."""
