"""The running pool's ledger, as reports and exports read it."""
