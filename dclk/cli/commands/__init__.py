"""A module for each command, named as the command is. `main` lists them."""
