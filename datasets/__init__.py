"""One file per corpus adapter. The registry loads every file in this folder."""
