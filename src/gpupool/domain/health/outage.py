"""How the ledger names the parts and causes of the time that a node is out of service."""

from typing import Literal

Stage = Literal["drain", "reset", "reboot", "replace", "test", "wait"]
"""In `wait` it needs a person, or a cap or hold keeps the next step back."""

MAINTENANCE = "maintenance"
NEW_NODE = "new-node"
ROUTINE_TEST = "routine-test"
PLANNED_CAUSES = frozenset({MAINTENANCE, NEW_NODE, ROUTINE_TEST})
"""Any other cause is a fault, and is the name of a health rule."""
