"""The panels and dialogs that set up the rig."""
