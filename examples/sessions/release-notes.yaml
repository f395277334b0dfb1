# yaml-language-server: $schema=../../schema/session.schema.json
uploads: [../data/changes.txt]
plugins:
  local_plugins: [../plugins/release-notes]
