"""What the API answers with, and the Python client returns. Fields are only ever added."""
