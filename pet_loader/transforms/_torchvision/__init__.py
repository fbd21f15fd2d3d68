"""Plans torchvision's transforms, with their own rounding, fills and clamping."""
