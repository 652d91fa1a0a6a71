"""The HTTP surface: OpenAI's requests, replies and errors, and who may send them."""
