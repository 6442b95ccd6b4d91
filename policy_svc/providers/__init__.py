"""Where named dependencies come from: a store of trees, or the root's dpkg or apk database."""
