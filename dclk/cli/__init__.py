"""The `dclkc` command. Each module is one subcommand, and imports what is heavy only when run."""
