"""Scores a bundle against true frames."""
