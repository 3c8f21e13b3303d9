"""One file per corpus adapter, and their helpers. The registry loads every file in this folder."""
