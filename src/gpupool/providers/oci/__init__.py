"""Oracle Cloud Infrastructure, through `oci`."""
