"""Model files: the catalog, downloading, converting and identifying them. Internal."""
