"""What people read: tables and summaries for a terminal."""
