"""From a file of any form to a table of text columns."""
