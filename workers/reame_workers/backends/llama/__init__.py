"""The backend that runs GGUF models on llama.cpp."""
