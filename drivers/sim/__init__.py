"""The simulated rig. It speaks HID reports and EVT3 bytes, as the hardware does."""
