"""Spectra at the edge of the twin: a calibration's report, and its predictions as samples."""
