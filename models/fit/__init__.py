"""The training-free fit of "Unsupervised Event-Based Video Reconstruction" (Fox et al.), with losses of our own."""
