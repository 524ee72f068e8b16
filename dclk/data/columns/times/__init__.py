"""From a column of dates or times to days and their cycles."""
