"""Carries commands to the plant, and reads back the setpoint in force."""
