"""The YAML schema, and reading it as people type it."""
