"""What a folder of reports says as a whole. It reads no data, and no report depends on it."""
