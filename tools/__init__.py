"""For working on this project: the emulator and the demo. Not part of the package."""
