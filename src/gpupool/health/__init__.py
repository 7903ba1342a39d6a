"""The rules that judge a node. They have no I/O and no clock."""
