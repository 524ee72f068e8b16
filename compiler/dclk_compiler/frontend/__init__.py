"""From syntax trees to shapes and rows: names, sets and definitions are expanded."""
