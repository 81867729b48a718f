"""The server: HTTP ingest, and all that reads the output topics."""
