"""The live picture, its charts and the Record button."""
