"""Programs that go in front of a run's command. They travel as arguments, since an image has no gpupool."""
