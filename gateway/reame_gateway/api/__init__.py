"""The HTTP surface: the dialects, the routes of Reame's own, and who may call them."""
