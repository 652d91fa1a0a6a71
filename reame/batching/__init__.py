"""What `reame batch` and a gateway's batches share: OpenAI's format, and how requests are sent."""
