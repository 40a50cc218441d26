"""From keys and files to checked settings, and the plan that they ask for."""
