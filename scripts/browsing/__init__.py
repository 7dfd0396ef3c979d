"""The console in Chromium, for console.py."""
