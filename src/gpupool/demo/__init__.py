"""The story that `gpupool demo` plays."""
