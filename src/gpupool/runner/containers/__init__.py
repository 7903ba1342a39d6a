"""Running a command in a container. A runner loads this only for a task that has an image."""
