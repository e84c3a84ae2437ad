"""What every layer needs: paths, logging, progress and priority."""
