"""What the image loaders share: lazy arrays, their cache, photographs and DICOM."""
