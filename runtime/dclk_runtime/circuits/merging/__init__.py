"""Makes one table of statements from several, in which equal names are one cluster."""
