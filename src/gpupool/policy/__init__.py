"""Who runs where and who gives way: rules with no I/O and no clock."""
