"""Blobs and logs in an S3-compatible store, which the config's `storage` names."""
