"""From keys and files to checked settings."""
