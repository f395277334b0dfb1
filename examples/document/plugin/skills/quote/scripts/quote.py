"""Writes quote.docx and prices.xlsx from a CSV of items: quote.py <CSV> <folder>"""

import csv
import sys
from pathlib import Path

from docx import Document
from openpyxl import Workbook

source, folder = map(Path, sys.argv[1:])
with source.open(newline="", encoding="utf-8-sig") as lines:
    items = [(row["item"], float(row["price"]) * int(row["count"])) for row in csv.DictReader(lines)]

workbook = Workbook()
sheet = workbook.worksheets[0]
sheet.title = "Prices"
sheet.append(["Item", "Amount"])
for item in items:
    sheet.append(item)
workbook.save(folder / "prices.xlsx")

quote = Document()
quote.add_heading("Quote")
quote.add_paragraph("The total is ").add_run(f"{sum(amount for _, amount in items):.2f}").bold = True
quote.sections[0].footer.paragraphs[0].text = "Valid for 30 days"
quote.save(str(folder / "quote.docx"))
