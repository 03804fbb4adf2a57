"""The local directory: scanning, ignore rules, and writes that lose no concurrent edit."""
