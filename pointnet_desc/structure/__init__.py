"""Structure from motion and stereo: plain functions over records. Lengths are in pixels of the working size."""
