"""Fails unless a Word file starts with a heading: has_title.py <file>"""

import sys

from docx import Document

style = Document(sys.argv[1]).paragraphs[0].style
name = style.name if style else "Normal"
if not name.startswith("Heading"):
    sys.exit(f"the first paragraph has the style {name}")
