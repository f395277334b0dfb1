//! A skill that the first message invokes is read before the container exists, so nothing in its text is filled in.

use crate::Plan;
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use crate::yaml::without_frontmatter;
use cowork_types::cloud::{CLOUD, EarlySkill};
use cowork_types::script::turns::SKILL_DIR_LEAD;
use cowork_types::tools::command_in;
use cowork_types::{Result, pattern};

pub struct FirstMessage {
    /// What the agent is sent in the place of the user's words.
    pub text: String,
    pub skill: EarlySkill,
}

/// What the agent would have replaced.
fn unexpanded(body: &str) -> Vec<String> {
    let replaced = pattern!(r"\$\{CLAUDE_(?:PLUGIN_ROOT|SKILL_DIR|PLUGIN_DATA)\}|\$ARGUMENTS\b|(?:^|\s)(!`[^`\n]+`)");
    let found = replaced.captures_iter(body).map(|found| found.get(1).unwrap_or(found.get_match()).as_str().to_owned());
    indexmap::IndexSet::<_>::from_iter(found).into_iter().collect()
}

impl Plan {
    /// `None` for a message that goes to the agent as it is.
    pub fn first_message(&self, typed: &str) -> Result<Option<FirstMessage>> {
        let is_early = self.cloud.as_ref().is_some_and(|cloud| !cloud.expands_first_message);
        let Some((id, file)) = command_in(typed).filter(|_| is_early).and_then(|name| self.catalog.typed(name)) else {
            return Ok(None);
        };
        let text = read_text(&file, "the skill", MAX_CONFIG_BYTES)?;
        let body = without_frontmatter(&text).trim();
        Ok(Some(FirstMessage {
            text: format!("{SKILL_DIR_LEAD}{}/{id}\n\n{body}\n\nThe user wrote: {typed}", CLOUD.missing_skill_folders),
            skill: EarlySkill { id: id.into(), unexpanded: unexpanded(body) },
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_starts_after_the_first_block_of_fields() {
        for (text, body) in [
            ("---\na: b\n---\nDo\n---\nit", "Do\n---\nit"),
            ("---\r\na: b\r\n---\r\nDo", "Do"),
            ("---\n---\nDo\n---\n", "Do\n---\n"),
            ("Do\n---\nit\n---\n", "Do\n---\nit\n---\n"),
        ] {
            assert_eq!(without_frontmatter(text), body);
        }
    }

    #[test]
    fn each_variable_and_command_is_listed_once() {
        let body = "Run ${CLAUDE_SKILL_DIR}/a on $ARGUMENTS, as of !`date`. Wow!`no` ${CLAUDE_SKILL_DIR} $HOME";
        assert_eq!(unexpanded(body), ["${CLAUDE_SKILL_DIR}", "$ARGUMENTS", "!`date`"]);
    }
}
