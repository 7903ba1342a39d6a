"""A site's own machines, reached by SSH and Redfish."""
