"""How many GPUs a history would have needed, in separate pools and in one."""
