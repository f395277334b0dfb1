"""Fails unless a Word file starts with a heading: has_title.py <file>"""

import sys

from docx import Document

style = Document(sys.argv[1]).paragraphs[0].style.name
if not style.startswith("Heading"):
    sys.exit(f"the first paragraph has the style {style}")
