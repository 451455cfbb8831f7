"""The estimate: the one answer to how a batch is doing, and where it is going, from many whole curves."""
