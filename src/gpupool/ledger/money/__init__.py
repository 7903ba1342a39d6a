"""From sheets and contracts to who pays what."""
