"""Files to memory: tables, images, DICOM and archives."""
