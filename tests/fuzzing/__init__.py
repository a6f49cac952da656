"""A seeded fuzzer of the readers and the graph builder. docs/limits.md says how to run it."""
