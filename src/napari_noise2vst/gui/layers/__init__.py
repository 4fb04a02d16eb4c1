"""napari's layers in and out."""
