"""What every other package uses: errors, settings, paths, digests and storage."""
