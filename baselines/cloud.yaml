# Cowork's cloud lane, as its users have reported it. docs/reference/cloud.md says how sure each fact is.
# The fields are those of `CloudFacts` in crates/types/src/cloud.rs. Ids are fixed, so that a recording's paths hold in a rerun.

# Seen on 2026-09-21.
cwd: /home/claude
home: /root
config: /root/.claude
user_data: /mnt/user-data
outputs: /mnt/user-data/outputs
plugins: /root/.claude/plugins/synced/00000000-0000-4000-8000-0000000000a1_00000000-0000-4000-8000-0000000000a2
env:
  CLAUDE_CODE_ENTRYPOINT: remote_cowork
  CLAUDE_CODE_REMOTE: "true"
  CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH: "1"
  CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1"
  CLAUDE_CODE_SKIP_PLUGIN_MCP_SERVERS: "1"
unset: [CLAUDE_CODE_DESKTOP_APP_VERSION]
hooks_only_on_resume: [SessionStart]

# Seen between 2026-10-02 and 2026-11-14.
scheduled_entrypoint: remote_cowork_trigger
permission_mode: acceptEdits
staged_files: /mnt/user-data/uploads
missing_skill_folders: /mnt/skills/plugins

# By the day on which each was seen. The last is the default.
uploads:
  "2026-09-21":
    folder: /root/.claude/uploads/00000000-0000-4000-8000-0000000000a3
  "2026-10-25":
    folder: /mnt/user-data/attachments/00000000-0000-4000-8000-0000000000a3
  "2026-11-04":
    folder: /mnt/user-data/attachments/00000000-0000-4000-8000-0000000000a3
    read_only_copy: /mnt/user-data/uploads
