"""Tables and figures, as Markdown, LaTeX and one web page."""
