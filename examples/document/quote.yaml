# yaml-language-server: $schema=../../schema/scenario.schema.json
# A skill that delivers a Word file and a workbook.
fidelity: cowork
lane: [local, remote]
session:
  uploads: [items.csv]
  plugins:
    local_plugins: [plugin]

prompt: Write a quote for the items that I uploaded.

model_script:
  - skill: quotes:quote
  - bash: python3 {{skill_dir}}/scripts/quote.py {{uploads}}/items.csv {{outputs}}
  - present: ["{{outputs}}/quote.docx", "{{outputs}}/prices.xlsx"]
  - say: The quote is ready.

assert:
  - artifact_text: {artifact: outputs/quote.docx, contains: [The total is 558.50, Valid for 30 days]}
  - artifact_table: {artifact: outputs/prices.xlsx, sheet: Prices, cell: B2, equals: 500}
  - artifact_table: {artifact: outputs/prices.xlsx, column: Item, equals: [Desk, Lamp], rows: 2, no_errors: true}
  - command_succeeds:
      run: python3 checks/has_title.py {{outputs}}/quote.docx
      files: [checks/has_title.py]
