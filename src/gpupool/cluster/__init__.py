"""Built clusters: `builder` runs on the operator's computer, `keeper` on the head, `machine` on all."""
