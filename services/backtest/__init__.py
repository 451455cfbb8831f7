"""Runs finished logs through the twin on every core, and gives the outputs that one cellar would have."""
