"""One file per method. The registry loads every file in this folder."""
