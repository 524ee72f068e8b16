"""The autoencoder, the ResNet and the augmentations, in plain torch."""
