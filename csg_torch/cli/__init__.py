"""The `csg` command. Nothing heavy is imported until a command runs."""
