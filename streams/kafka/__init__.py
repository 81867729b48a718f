"""Topics, connections, the reader that every consumer uses, and the embedded broker."""
