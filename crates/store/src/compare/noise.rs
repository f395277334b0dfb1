//! Tells what differs between any two runs, such as ids, times and temporary names, from what has really changed.

use super::diff::Diff;
use cowork_types::pattern;
use cowork_types::redaction::could_be_redaction_of;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use regex::{Captures, Regex};
use similar::{Algorithm, DiffOp};
use std::borrow::Cow;

/// Past this, lines are paired by position, since aligning them can take quadratic time.
const MAX_ALIGNED_LINES: usize = 3000;
const DATE_FORMATS: [&str; 10] =
    ["%F", "%Y%m%d", "%b %e", "%B %-d, %Y", "%B %d, %Y", "%-d %B %Y", "%d %B %Y", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y"];

fn candidates() -> &'static Regex {
    pattern!(concat!(
        r"(?-u)(?<id>[0-9a-f]{8}-?[0-9a-f]{4}-?[147][0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}",
        r"|\ba[0-9a-f]{16}\b|\b(?:toolu|msg|req)_\w{8,}|\b0x[0-9a-f]{8,}|(?i:\bpid)[ =:]+\d+",
        r"|tool-results/[\w-]+|/tmp/[\w.-]+|\btmp\.[A-Za-z0-9]{10}\b|\btmp[a-z0-9_]{8}\b",
        r#"|\b(?:duration|elapsed)_(?:ms|s|seconds)"?: [\d.]+|\b(?:subagent|total)_tokens: \d+"#,
        r"|(?i:\b(?:in|took|elapsed|real|user|sys)):?\s+(?:(?:\d+m)?\d+\.\d+ ?(?:s|ms|secs?|seconds)|\d+ ?ms)\b)",
        r"|(?<date>20\d\d-?[01]\d-?[0-3]\d(?:[T_ -]?\d\d[:-]?\d\d(?:[:-]?\d\d(?:[.,]\d+)?)?)?",
        r"|[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d (?:[A-Z]+ )?20\d\d",
        r"|(?:[A-Z][a-z]{2,8} \d\d?,|\b\d\d? [A-Z][a-z]{2,8}) 20\d\d|\b\d\d[/.]\d\d[/.]20\d\d)",
        r"|(?<clock>\b\d\d:\d\d:\d\d(?:[.,]\d+)?)|(?<epoch>[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?)"
    ))
}

/// The text with everything that could be noise taken out.
pub fn shape(text: &str) -> Cow<'_, str> {
    candidates().replace_all(text, "\0")
}

/// Takes out what is never compared: the agent's reminders to the model, and all of `ls -l` but the kind and the name.
pub fn plain(text: &str) -> String {
    let text = pattern!(r"(?s)\s*<system-reminder>.*?</system-reminder>").replace_all(text, "");
    // Whether a PDF is attached to the result or follows it depends on the agent's version.
    let attachment = pattern!(r#" ?\{"type":"(document|image)","source":\{[^{}]*\}\}"#);
    let text = attachment.replace_all(&text, |found: &Captures| match &found[1] {
        "image" => format!("[image {}]", &cowork_types::text::sha256_hex(found[0].trim())[..12]),
        _ => String::new(),
    });
    let listing = pattern!(concat!(
        r"(?m)^(?:total [0-9.]+[KMG]?\n)?([-dlcbps])[-rwxsStT]{9}[.+@]? +[0-9]+ +\S+ +\S+ +[0-9.,]+[KMGT]? +",
        r"(?:\w{3} +[0-9]+ +[0-9:]+|[0-9]{4}-[0-9]{2}-[0-9]{2}(?: [0-9:.]+)?(?: [+-][0-9]{4})?) "
    ));
    listing.replace_all(text.trim_end(), "$1… ").into_owned()
}

/// When the two runs took place. A date or time is noise only if it is its run's own, since any other is data.
#[derive(Clone)]
pub struct Clocks {
    recorded_dates: Option<Vec<String>>,
    started: Zoned,
    now: Timestamp,
}

fn dates(moments: impl IntoIterator<Item = Zoned>) -> Vec<String> {
    moments.into_iter().flat_map(|moment| DATE_FORMATS.map(|format| moment.strftime(format).to_string())).collect()
}

fn dates_anywhere(then: Timestamp) -> Vec<String> {
    let shifted = [-12, 0, 15].map(|hours| then.checked_add(SignedDuration::from_hours(hours)).unwrap_or(then));
    dates(shifted.map(|moment| moment.to_zoned(TimeZone::UTC)))
}

impl Clocks {
    /// `started` is in the sandbox's time zone. The recording's zone is not known.
    pub fn new(recorded: Option<Timestamp>, started: Zoned) -> Self {
        Self { recorded_dates: recorded.map(dates_anywhere), now: started.timestamp(), started }
    }

    pub fn advance(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// The text without ids, and without the dates and times of this run in any time zone.
    pub fn mask(&self, text: &str) -> String {
        /// Every zone is a whole number of these from UTC.
        const QUARTER_HOUR: i64 = 900;
        let start = self.started.timestamp();
        let own_dates = [start, self.now].map(dates_anywhere).concat();
        let since_start = |seconds: i64| seconds - start.as_second() + 1;
        let span = 0..=since_start(self.now.as_second()) + 1;
        let is_own = |found: &Captures| match &found[0] {
            date if found.name("date").is_some() => own_dates.iter().any(|own| date.contains(own)),
            clock if found.name("clock").is_some() => clock[..8].parse().is_ok_and(|time: jiff::civil::Time| {
                let seconds = i64::from(time.minute()) * 60 + i64::from(time.second());
                span.contains(&since_start(seconds).rem_euclid(QUARTER_HOUR))
            }),
            epoch if found.name("epoch").is_some() => {
                epoch[..10].parse().is_ok_and(|at| span.contains(&since_start(at)))
            }
            _ => true,
        };
        candidates()
            .replace_all(text, |found: &Captures| if is_own(found) { "\0" } else { &found[0] }.to_owned())
            .into()
    }

    fn is_noise(&self, old: &Captures, new: &Captures) -> bool {
        let is = |kind: &str| old.name(kind).and(new.name(kind)).is_some();
        let (old, new, start) = (&old[0], &new[0], self.started.timestamp());
        let span = 0..=self.now.as_second() - start.as_second() + 2;
        let zones = [self.started.time_zone().clone(), TimeZone::UTC];
        let names_one = |text: &str, dates: &[String]| dates.iter().any(|date| text.contains(date));
        if old == new || is("id") {
            true
        } else if is("date") {
            let today = dates(zones.iter().flat_map(|zone| [start, self.now].map(|at| at.to_zoned(zone.clone()))));
            names_one(new, &today) && self.recorded_dates.as_ref().is_none_or(|dates| names_one(old, dates))
        } else if is("clock") {
            let since_start = |zone: &TimeZone| {
                let time: jiff::civil::Time = new[..8].parse().ok()?;
                Some((time.duration_since(start.to_zoned(zone.clone()).time()).as_secs() + 1).rem_euclid(86_400))
            };
            zones.iter().filter_map(since_start).any(|seconds| span.contains(&seconds))
        } else {
            is("epoch") && new[..10].parse().is_ok_and(|seconds: i64| span.contains(&(seconds - start.as_second() + 1)))
        }
    }

    fn are_alike(&self, old: &str, new: &str) -> bool {
        let mut values = candidates().captures_iter(old).zip(candidates().captures_iter(new));
        old == new
            || (shape(old) == shape(new) && values.all(|(old, new)| self.is_noise(&old, &new)))
            || could_be_redaction_of(old, new)
    }

    /// The positions of the lines that differ, and only by noise.
    pub fn noisy_pairs(&self, old: &[&str], new: &[&str]) -> Vec<(usize, usize)> {
        let pairs: Vec<_> = if old.len() == new.len() || old.len().max(new.len()) > MAX_ALIGNED_LINES {
            (0..old.len()).zip(0..new.len()).collect()
        } else {
            let [old, new] = [old, new].map(|lines| lines.iter().map(|line| shape(line)).collect::<Vec<_>>());
            let aligned = |op: &DiffOp| op.old_range().zip(op.new_range());
            similar::capture_diff_slices(Algorithm::Myers, &old, &new).iter().flat_map(aligned).collect()
        };
        pairs.into_iter().filter(|&(i, j)| old[i] != new[j] && self.are_alike(old[i], new[j])).collect()
    }

    /// A short diff from the recorded text to the new one, or `None` if only noise differs.
    pub fn diff(&self, old: &str, new: &str) -> Option<Diff> {
        let (old, new) = (plain(old), plain(new));
        let (mut old, new): (Vec<_>, Vec<_>) = (old.split('\n').collect(), new.split('\n').collect());
        for (i, j) in self.noisy_pairs(&old, &new) {
            old[i] = new[j];
        }
        (old != new).then(|| Diff::of(&old, &new))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Recorded on 2026-08-21, and run again for a minute on 2026-12-25.
    pub fn clocks() -> Clocks {
        let started: Timestamp = "2026-12-25T19:00:00Z".parse().unwrap();
        let mut clocks =
            Clocks::new("2026-08-21T11:00:00Z".parse().ok(), started.to_zoned(TimeZone::fixed(jiff::tz::offset(1))));
        clocks.advance("2026-12-25T19:01:00Z".parse().unwrap());
        clocks
    }

    #[test]
    fn what_differs_between_any_two_runs_is_noise() {
        for (old, new) in [
            ("id 3002f0e0-b917-4fea-8163-c1dd101d1910.", "id 51022547-94dc-46a2-85b1-bfb25850934e."),
            ("/tmp/tmp.M5h7bcQ6N5/a", "/tmp/tmp.aaaaaaaaaa/a"),
            ("at 2026-08-21T11:00:03.2Z", "at 2026-12-25T19:00:07.918Z"),
            ("report_20260821_1100.md", "report_20261225_2000.md"),
            ("Fri Aug 21 11:00:03 UTC 2026", "Fri Dec 25 19:00:07 UTC 2026"),
            ("Made on August 21, 2026", "Made on December 25, 2026"),
            ("[11:00:03] ok 1787310003", "[20:00:30] ok 1798225230"),
            ("3 passed in 0.12s", "3 passed in 1.5s"),
            ("PDF read", r#"PDF read {"type":"document","source":{"type":"base64","data":"JVBE"}}"#),
            (
                "total 4\n-rw-r--r-- 1 ubuntu ubuntu 96 Aug 21 11:19 a b",
                "total 12\n-rw-rw-r-- 2 root root 4096 Dec  5 19:00 a b",
            ),
            ("a\n\n<system-reminder>\nb\n</system-reminder>\n", "a"),
            ("to [REDACTED:email:ca978112ca1b].", "to a."),
        ] {
            assert_eq!(clocks().diff(old, new), None, "{old}");
        }
    }

    #[test]
    fn data_that_looks_like_noise_is_not() {
        for (old, new) in [
            ("due 2026-12-29", "due 2026-12-30"),
            ("due 2026-12-24", "due 2026-12-25"),
            ("cut at 00:01:30", "cut at 00:01:31"),
            ("total 547", "total 548"),
            ("call 1555123456", "call 1555123457"),
            ("lasts 30 s", "lasts 31 s"),
            ("4 passed in 0.12s", "3 passed in 0.12s"),
            ("-rw-r--r-- 1 u u 96 Aug 21 11:19 a", "drw-r--r-- 1 u u 96 Aug 21 11:19 a"),
            ("to [REDACTED:email:ca978112ca1b].", "to b."),
        ] {
            assert!(clocks().diff(old, new).is_some(), "{old}");
        }
    }

    #[test]
    fn a_diff_shows_the_change_and_not_the_noise_beside_it() {
        let diff = clocks().diff("start /tmp/abc\n1\nend", "new line\nstart /tmp/xyz\n2\nend");
        let Diff { short, texts } = diff.unwrap();
        assert_eq!(short, "+new line\n start /tmp/xyz\n-1\n+2\n end");
        assert_eq!(texts.unwrap().recorded, "start /tmp/xyz\n1\nend");
    }
}
