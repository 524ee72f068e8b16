"""A backbone for images and its pretraining, in plain torch: nothing here needs torchvision."""
