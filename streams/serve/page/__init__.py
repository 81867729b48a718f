"""The dashboard: static files that hold no data, and their routes."""
