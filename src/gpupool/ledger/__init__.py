"""Where every GPU hour went: rules with no I/O and no clock."""
