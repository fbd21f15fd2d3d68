"""Pet's dialect: its configs in, its batches out."""
