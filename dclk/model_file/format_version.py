"""How a model file names itself."""

KIND = "model"
VERSION = 3
