"""From the record to a sheet, in which each GPU's every millisecond has one line."""
