"""Large counting statements, as closed forms and as plans."""
