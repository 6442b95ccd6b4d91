"""The host itself: changing its audit settings, and finding out what works on it."""
