"""What the server keeps outside its database: blobs, logs and git mirrors."""
