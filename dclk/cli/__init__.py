"""The `dclkc` command. It imports what is heavy only when a command runs."""
