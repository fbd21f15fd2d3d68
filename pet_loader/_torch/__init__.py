"""torch's DataLoader on our engine, with torchvision's datasets."""
