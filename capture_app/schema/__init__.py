"""Every stored format, with its version and its migrations. A field's name here is a key in users' files."""
