"""What a node can show, what each such thing calls for, and the verdict."""
