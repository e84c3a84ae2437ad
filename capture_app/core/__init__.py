"""What the application can do, without Qt."""
