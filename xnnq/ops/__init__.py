"""Operators. Each is defined once, and serves eager calls and graphs alike."""
