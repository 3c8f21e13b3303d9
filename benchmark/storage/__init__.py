"""The files of an output folder, and what earlier formats need."""
