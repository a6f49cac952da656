"""The arithmetic again, slow and obvious, in Python numbers. It imports nothing from xnnq."""
