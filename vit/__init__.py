"""The model and how one is trained. Importing this package does not import torch."""
