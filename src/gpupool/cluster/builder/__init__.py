"""What `gpupool cluster` does on the operator's computer."""
