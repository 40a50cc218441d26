"""Saved memories: finding them, rebuilding their parts, and pouring them into another."""
