"""The losses as torch modules, and the way from a call to a back end."""
