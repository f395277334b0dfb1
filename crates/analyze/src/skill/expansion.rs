//! What the agent does to a text on its way to the model: it fills in arguments, drops inline commands, and cuts.

use crate::package::{Found, Package, Page, Setting, join};
use cowork_types::pattern;
use cowork_types::rubric::CORPUS_CEILING;
use cowork_types::skill_rules::*;
use cowork_types::text::excerpt;
use cowork_types::views::check::PartKind;

const RESTORED_BYTES: usize = 19_000;
const READ_BYTES: usize = 60_000;
/// Arguments seldom have more words than this.
const MAX_WORDS: usize = 30;

pub fn examine(package: &Package, page: &Page, found: &mut Found) {
    match page.kind {
        PartKind::Reference if page.text.len() > READ_BYTES => {
            found.add(
                &REFERENCE_OVER_CAP,
                &page.path,
                0,
                format!("it has {} bytes, and one `Read` returns about {READ_BYTES}", page.text.len()),
            );
        }
        PartKind::Skill | PartKind::Command => {
            inline_commands(page, found);
            arguments(page, found);
            size(package, page, found);
        }
        _ => {}
    }
}

fn inline_commands(page: &Page, found: &mut Found) {
    let in_body = page.lines().filter(|(.., setting)| !page.teaches || *setting == Setting::Prose).flat_map(
        |(number, line, _)| {
            // A span of code that has no `!` in front hides what is in it.
            let spans = pattern!(r"``.+?``|(?:^|\s)!`([^`]+)`|`[^`]+`").captures_iter(line);
            spans.filter_map(move |span| Some((number, format!("!`{}`", excerpt(span.get(1)?.as_str(), 60)))))
        },
    );
    let fences =
        (1..).zip(page.text.lines()).filter(|(_, line)| !page.teaches && line.trim_start().starts_with("```!"));
    for (number, command) in in_body.chain(fences.map(|(number, _)| (number, "in this ```! block".into()))) {
        found.add(&INLINE_COMMAND, &page.path, number, format!("the inline command {command} is never run in Cowork"));
    }
}

fn arguments(page: &Page, found: &mut Found) {
    let takes_some = page.kind == PartKind::Command
        || !page.fields["argument-hint"].is_null()
        || !page.fields["arguments"].is_null();
    let (mut meant, mut others) = (Vec::new(), Vec::new());
    for (number, line, _) in page.lines() {
        for used in pattern!(r"(?:^|[^\\$])(\$([0-9]+)(?-u:\b)([.,][0-9]+)?)").captures_iter(line) {
            let (Ok(index @ ..=MAX_WORDS), Some(whole)) = (used[2].parse::<usize>(), used.get(1)) else { continue };
            let is_a_price = used.get(3).is_some()
                || pattern!(r"(?i)\bawk\b[^|]*$|\b(costs?|price|fee of|pays?|charges?) $")
                    .is_match(&line[..whole.start()]);
            (if takes_some && !is_a_price && index < 5 { &mut meant } else { &mut others }).push((
                number,
                index,
                whole.as_str(),
            ));
        }
    }
    if let Some((line, index, text)) = others.iter().min_by_key(|(_, index, _)| *index).filter(|_| !page.teaches) {
        let more = if others.len() > 1 {
            format!(", as it does in {} more place(s)", others.len() - 1)
        } else {
            String::new()
        };
        let why = format!("in `{text}` the agent replaces ${index} with word {} of any arguments{more}", index + 1);
        found.add(&ARGUMENT_REPLACED, &page.path, *line, why);
    }
    if let Some((line, ..)) =
        meant.iter().min_by_key(|(_, index, _)| *index).filter(|(_, index, _)| *index == 1 && !page.teaches)
    {
        found.add(
            &ARGUMENT_OFF_BY_ONE,
            &page.path,
            *line,
            "`$1` is the second argument, and the text never uses the first, `$0`",
        );
    }
}

fn size(package: &Package, page: &Page, found: &mut Found) {
    let mut judge =
        |bytes: usize, limit: usize, [over, near]: [&'static Rule; 2], file: &str, line: usize, why: String| {
            if bytes * 5 >= limit * 4 {
                found.add(if bytes > limit { over } else { near }, file, line, why);
            }
        };
    let (bytes, head) = (page.body().len(), page.text.len() - page.body().len());
    let cut = crate::package::line_at(&page.text, page.text.floor_char_boundary(head + RESTORED_BYTES));
    let why = format!(
        "its body has {bytes} bytes, and after a compaction only about the first {RESTORED_BYTES} are restored"
    );
    judge(
        bytes,
        RESTORED_BYTES,
        [&BODY_OVER_CAP, &BODY_NEAR_CAP],
        &page.path,
        if bytes > RESTORED_BYTES { cut } else { 0 },
        why,
    );

    let Some(dir) = page.skill_dir.as_deref().filter(|_| page.kind == PartKind::Skill) else { return };
    let agent = format!("agents/{}.md", crate::package::name_of(dir));
    let files = package.beneath(&join(dir, "references")).chain(package.files.get(&agent));
    let bytes = page.text.len()
        + files.flat_map(|file| package.root.join(file).metadata()).map(|it| it.len() as usize).sum::<usize>();
    let why = format!("its text comes to {bytes} bytes, and `cowork critique` reads {CORPUS_CEILING}");
    judge(bytes, CORPUS_CEILING, [&CORPUS_OVER_CEILING, &CORPUS_NEAR_CEILING], dir, 0, why);
}
