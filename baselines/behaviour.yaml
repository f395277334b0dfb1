# What Cowork does that a test can see, by the release of Claude Desktop that began it. Each row changes the rows above it.
# The fields are those of `Behaviour` in crates/types/src/baseline/behaviour.rs.
"1.14271.0": { mounts_by_name: true }
"1.40609.0": { shell_rewrites_plugin_paths: true }
"1.46388.3": { suggests_proactively: true }
"2.2553.1": { tells_app_version: true }
"2.7032.0": { starts_in_empty_folder: true }
"2.16120.0": { allows_deletes_in_outputs: true }
"2.19675.0": { resolves_slash_commands: true }
"4.4212.0":
  fetch_deny_list: [a-api.anthropic.com, a-cdn.anthropic.com, s-cdn.anthropic.com, notebook.anthropic.com]
  scheduled_tasks_ignore_file_mentions: true
"4.16336.0": { fence_from_agent: "2.1.315" }
