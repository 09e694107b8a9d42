"""Generated scenes with known geometry."""
