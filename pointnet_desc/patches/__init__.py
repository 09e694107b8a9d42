"""Image patches: prepare frames, pick points, sample, augment and encode."""
