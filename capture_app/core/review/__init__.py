"""Looking at a take's full result, and labelling its cycles."""
