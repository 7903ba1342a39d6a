"""Plans that people ask for in the console. Each runs as `gpupool plan`, in a process of its own."""
