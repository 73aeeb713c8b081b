"""The bytes of stored files, and their decoder. FROZEN: it may grow, but must read all that it ever read."""
