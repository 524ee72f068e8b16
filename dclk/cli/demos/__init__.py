"""What `dclkc demo` shows."""
