"""What training takes in place of statements that are costly to score, or that train poorly."""
