"""The napari dock. Only this package knows napari and Qt."""
