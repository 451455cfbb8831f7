"""A brand's process, which is the recipe that its new batches get: how one is drafted, and how it is attached."""
