"""Pet's way of loading, sample by sample, for comparison."""
