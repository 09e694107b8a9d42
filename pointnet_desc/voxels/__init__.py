"""Point clouds to voxel grids to descriptors."""
