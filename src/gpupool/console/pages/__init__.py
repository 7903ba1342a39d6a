"""The routes of each page, and what its template is given."""
