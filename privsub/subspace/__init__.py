"""Closed-form desensitizers: rows -> moments -> solver -> estimators."""
