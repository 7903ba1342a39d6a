"""How fast `gpupool usage` reads large sacct exports."""
