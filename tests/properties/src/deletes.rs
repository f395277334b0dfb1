//! The guess, from a shell command's text, that it deletes inside a mount.

use cowork_verdict::fold::deletes;

fn guess(command: &str) -> Option<String> {
    deletes::find(command, "outputs", &["/stage".into()])
}

/// A report is short and about the mount, and nothing before a plain delete hides it.
pub fn check(bytes: &[u8]) {
    let command = String::from_utf8_lossy(bytes);
    if let Some(report) = guess(&command) {
        assert!(command.contains("outputs") && report.encode_utf16().count() <= 160, "{report}");
    }
    for delete in ["rm outputs/a", "mv outputs/a /tmp/a"] {
        assert!(guess(&format!("{command}\n\n{delete}")).is_some(), "{command:?} hides {delete}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_all, text_of};
    use proptest::collection::vec;
    use proptest::sample::{Index, select};

    const HARMLESS: &[&str] = &[
        "ls outputs",
        "cp /tmp/a outputs/é",
        "mv outputs/a outputs/b",
        "mv outputs/a outputs/b 2>/dev/null",
        "mv a outputs/",
        "rm -rf /tmp/a",
        "T=$(mktemp -d); rm -r \"$T\"",
        "echo done > outputs/log",
    ];
    const DELETES: &[&str] = &[
        "rm -f outputs/a",
        "rmdir /sessions/s/mnt/outputs/a",
        "D=outputs; unlink ${D}/a",
        "cd outputs && rm a",
        "find outputs -delete",
        "mv outputs/a /tmp/",
        "mv outputs/a /tmp/ > outputs/log",
        "mv -v outputs/a /tmp/ | tee outputs/log",
    ];

    #[test]
    fn no_text_breaks_the_guess() {
        const PIECES: &[&str] = &[
            "rm ", "mv ", "cd ", "-t ", "outputs", "/", "/tmp/", "..", " ", "\n", "\r\n", "\\", ";", "&&", "|", ">",
            "#", "\"", "'", "A=", "$A", "${A}", "$(mktemp", ")", "é", "😀",
        ];
        for_all(2000, text_of(PIECES, 16), |command| check(command.as_bytes()));
    }

    #[test]
    fn a_delete_is_found_among_harmless_statements_and_they_are_not() {
        let inputs = (vec(select(HARMLESS), 0..4), select(DELETES), proptest::prelude::any::<Index>());
        for_all(500, (inputs, select(&["\n", "; ", " && ", " || "][..])), |((mut all, delete, place), between)| {
            assert_eq!(guess(&all.join(between)), None);
            all.insert(place.index(all.len() + 1), delete);
            assert!(guess(&all.join(between)).is_some());
        });
    }
}
