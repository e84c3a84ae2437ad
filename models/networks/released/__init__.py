"""The authors' released AE2VID, written from the paper and from the checkpoints' layout."""
