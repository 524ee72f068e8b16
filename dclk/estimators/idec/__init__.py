"""`IDECLK`: deep clustering with an autoencoder."""
