"""Work on a shape's formula that every form needs."""
