"""The facts of who held which GPU when, and how late or doubtful ones are put right."""
