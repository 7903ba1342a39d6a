"""The gateway beside nginx and vllm-router: CPU for a request and for a streamed chunk, and memory."""
