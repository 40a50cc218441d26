"""Banks that the loop uses like one memory: by domain, beside a model's, or beside fixed data."""
