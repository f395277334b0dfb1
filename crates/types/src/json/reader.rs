//! Builds only the wanted parts of a JSON text, for logs and cassettes, whose reading is most of a replay.
//!
//! `serde_json` is slow on a cassette's strings, which are themselves JSON and so have an escape every few bytes.
//! This reader gives up on whatever is wrong or rare, and leaves the verdict and its wording to `serde_json`.

use serde_json::{Map, Number, Value};

/// Below the limit of `serde_json`.
const MAX_DEPTH: usize = 100;

/// What is built of a value. The rest is checked, and dropped.
pub enum Keep {
    All,
    /// Of an object, only these fields. Any other value is kept whole.
    Fields(&'static [(&'static str, Keep)]),
}

pub(super) fn read(text: &str, keep: &Keep) -> Option<Value> {
    let mut reader = Reader { text, at: 0, unescaped: Vec::new(), fields: Vec::new() };
    let value = reader.value(Some(keep), 0)?;
    reader.peek().is_none().then_some(value)
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    unescaped: Vec<u8>,
    /// Those of the objects that are open, so that each map is made at its final size.
    fields: Vec<(String, Value)>,
}

/// How many of these bytes come before the first quote, backslash or control character.
fn plain_bytes(chunk: [u8; 8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let word = u64::from_le_bytes(chunk);
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let stops = below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
    (stops & (ONES << 7)).trailing_zeros() as usize / 8
}

/// The eight bytes from `at` on. Zeros follow the end.
fn chunk(bytes: &[u8], at: usize) -> [u8; 8] {
    let rest = bytes.get(at..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)))
}

/// The character that `\uXXXX`, or a pair of those, stands for at the start of `escapes`, and their length.
fn unicode(escapes: &[u8]) -> Option<(char, usize)> {
    let unit = |escape: &[u8]| {
        let digits = escape.strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
    };
    let units = std::iter::once(unit(escapes)?).chain(unit(&escapes[6..]));
    char::decode_utf16(units).next()?.ok().map(|found| (found, 6 * found.len_utf16()))
}

impl Reader<'_> {
    /// The next byte that is no white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn takes(&mut self, wanted: u8) -> bool {
        let is_next = self.peek() == Some(wanted);
        self.at += usize::from(is_next);
        is_next
    }

    /// With nothing to `keep`, it is null.
    fn value(&mut self, keep: Option<&Keep>, depth: usize) -> Option<Value> {
        match self.peek().filter(|_| depth < MAX_DEPTH)? {
            b'"' if keep.is_some() => self.string::<true>().map(Value::from),
            b'"' => self.string::<false>().map(|_| Value::Null),
            b'{' => self.object(keep, depth + 1),
            b'[' => self.list(keep.and(Some(&Keep::All)), depth + 1),
            b't' => self.word("true", true.into()),
            b'f' => self.word("false", false.into()),
            b'n' => self.word("null", Value::Null),
            _ => self.number().map(Value::Number),
        }
    }

    fn word(&mut self, word: &str, value: Value) -> Option<Value> {
        self.text.get(self.at..)?.strip_prefix(word)?;
        self.at += word.len();
        Some(value)
    }

    fn number(&mut self) -> Option<Number> {
        let rest = self.text.get(self.at..)?;
        let length =
            rest.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count();
        self.at += length;
        rest[..length].parse().ok()
    }

    /// Calls `member` for each of an object's or a list's, up to its `end`.
    fn members(&mut self, end: u8, mut member: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.at += 1;
        if self.takes(end) {
            return Some(());
        }
        loop {
            member(self)?;
            if !self.takes(b',') {
                return self.takes(end).then_some(());
            }
        }
    }

    fn list(&mut self, keep: Option<&Keep>, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        self.members(b']', |reader| reader.value(keep, depth).map(|item| items.extend(keep.map(|_| item))))?;
        Some(items.into())
    }

    fn object(&mut self, keep: Option<&Keep>, depth: usize) -> Option<Value> {
        let first = self.fields.len();
        self.members(b'}', |reader| {
            reader.peek().filter(|byte| *byte == b'"')?;
            let key = reader.string::<true>()?;
            let inner = match keep {
                Some(Keep::Fields(wanted)) => wanted.iter().find(|(name, _)| *name == key).map(|(_, inner)| inner),
                all_or_nothing => all_or_nothing,
            };
            let key = inner.map(|_| key.to_owned());
            reader.takes(b':').then_some(())?;
            let value = reader.value(inner, depth)?;
            reader.fields.extend(key.map(|key| (key, value)));
            Some(())
        })?;
        Some(keep.map_or(Value::Null, |_| Map::from_iter(self.fields.drain(first..)).into()))
    }

    /// Unless it `IS_KEPT`, the text that is returned means nothing.
    fn string<const IS_KEPT: bool>(&mut self) -> Option<&str> {
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let mut at = start;
        loop {
            let plain = plain_bytes(chunk(bytes, at));
            at += plain;
            if plain < 8 {
                break;
            }
        }
        if *bytes.get(at)? == b'"' {
            self.at = at + 1;
            return self.text.get(start..at);
        }
        let out = &mut self.unescaped;
        out.clear();
        if IS_KEPT {
            out.extend_from_slice(&bytes[start..at]);
        }
        loop {
            let next = chunk(bytes, at);
            let plain = plain_bytes(next);
            if IS_KEPT {
                // A copy of a fixed size needs no call.
                out.extend_from_slice(&next);
                out.truncate(out.len() - 8 + plain);
            }
            at += plain;
            let meant = match (plain, bytes.get(at..)?) {
                (8, _) => continue,
                (_, [b'\\', escaped @ (b'"' | b'\\' | b'/'), ..]) => *escaped,
                (_, [b'"', ..]) => break,
                (_, [b'\\', b'n', ..]) => b'\n',
                (_, [b'\\', b't', ..]) => b'\t',
                (_, [b'\\', b'r', ..]) => b'\r',
                (_, [b'\\', b'b', ..]) => 8,
                (_, [b'\\', b'f', ..]) => 12,
                (_, rest) => {
                    let (found, length) = unicode(rest)?;
                    out.extend_from_slice(found.encode_utf8(&mut [0; 4]).as_bytes());
                    at += length;
                    continue;
                }
            };
            if IS_KEPT {
                out.push(meant);
            }
            at += 2;
        }
        self.at = at + 1;
        std::str::from_utf8(out).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const NOTHING: Keep = Keep::Fields(&[]);

    #[test]
    fn only_the_named_fields_are_built() {
        const KEEP: Keep = Keep::Fields(&[("a", Keep::Fields(&[("b", Keep::All)])), ("text", NOTHING)]);
        let text = r#"{"x": [{"a": 1}], "\u0061": {"c": "\n", "b": {"c": [2]}}, "text": "kept"}"#;
        assert_eq!(read(text, &KEEP), Some(json!({"a": {"b": {"c": [2]}}, "text": "kept"})));
    }

    /// Texts are compared, since `==` minds neither the order of keys nor the sign of zero.
    #[test]
    fn it_agrees_with_serde_json_on_mangled_documents() {
        let whole = r#" {"a": [1, -0, 2.50, 1e3, 18446744073709551616, -7, true, false, null, {}, []], "é": "",
            "b": {"k": "plain text of some length", "j": 0, "k": "q\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00\u0000 é😀 and more"}} "#;
        let pieces = r#"" \ { } [ ] , : 0 9 - + . e 1e999 u \u \ud83d \ude00 \u+123 é 😀 null x"#.split(' ');
        let pieces = Vec::from_iter(pieces.chain(["", " ", "\n", "\0", "\u{1f}", "\u{7f}", "\u{c}"]));
        let (mut random, mut valid) = (fastrand::Rng::with_seed(20), 0);
        for round in 0..30_000 {
            let mut text = whole.to_owned();
            for _ in 0..round % 3 {
                let from = text.floor_char_boundary(random.usize(..=text.len()));
                let to = text.floor_char_boundary(from + [0, 1, 2, 1000][random.usize(..4)]);
                text.replace_range(from..to, pieces[random.usize(..pieces.len())]);
            }
            let expected = serde_json::from_str::<Value>(&text).ok().map(|value| value.to_string());
            assert_eq!(read(&text, &Keep::All).map(|value| value.to_string()), expected, "{text}");
            assert_eq!(read(&text, &NOTHING).is_some(), expected.is_some(), "{text}");
            valid += usize::from(expected.is_some() && text != whole);
        }
        assert!(valid > 2000, "{valid}");
    }

    #[test]
    fn deep_nesting_is_left_to_serde_json() {
        let nested = |depth| format!(r#"{{"a": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(crate::json::parse_keeping(&nested(120), &NOTHING).is_ok());
        assert!(crate::json::parse_keeping(&nested(100_000), &NOTHING).is_err());
    }
}
