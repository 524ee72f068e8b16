"""`SCANLK`: deep clustering by agreement between neighbours."""
