//! Just enough reading of minified JavaScript to take constants out of it. What it cannot read is `None`.

use super::asar::Chunk;
use cowork_types::pattern;
use regex::Regex;
use serde_json::Value;

const MAX_EXPRESSION: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
const MAX_HOPS: usize = 4;

/// The positions that are in no string and no bracket, ending with that of the bracket which closes what holds `code`.
fn top_level(code: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut closers, mut is_escaped, mut previous) = (Vec::new(), false, 0);
    code.bytes().enumerate().take(MAX_EXPRESSION).filter(move |&(_, byte)| {
        let (open, was_escaped) = (closers.last().copied(), std::mem::take(&mut is_escaped));
        let follows_dollar = std::mem::replace(&mut previous, byte) == b'$';
        match (open, byte) {
            _ if was_escaped => {}
            (_, b'\\') => is_escaped = true,
            (Some(closer), _) if closer == byte => drop(closers.pop()),
            (Some(b'`'), b'{') if follows_dollar => closers.push(b'}'),
            (Some(b'"' | b'\'' | b'`'), _) => {}
            (_, b'"' | b'\'' | b'`') => closers.push(byte),
            (_, b'(') => closers.push(b')'),
            (_, b'[' | b'{') => closers.push(byte + 2),
            _ => {}
        }
        open.is_none()
    })
}

fn until<'a>(code: &'a str, ends: &[u8]) -> Option<&'a str> {
    top_level(code).find(|(_, byte)| ends.contains(byte)).map(|(at, _)| &code[..at])
}

/// What lies in the bracket that `code` starts with.
pub fn inside(code: &str) -> Option<&str> {
    until(code.strip_prefix(['{', '[', '('])?, b")]}")
}

pub fn items(list: &str) -> Vec<&str> {
    let ends = top_level(list).filter(|(_, byte)| *byte == b',').map(|(at, _)| at).chain([list.len()]);
    let items = ends.scan(0, |start, end| Some(list[std::mem::replace(start, end + 1)..end].trim()));
    items.filter(|item| !item.is_empty()).collect()
}

/// The condition and the two arms.
pub fn ternary(code: &str) -> Option<(&str, &str, &str)> {
    let is_mark = |at: usize| !code[at + 1..].starts_with(['?', '.']) && !code[..at].ends_with('?');
    let mark = top_level(code).find(|(at, byte)| *byte == b'?' && is_mark(*at))?.0;
    let then = until(&code[mark + 1..], b":")?;
    Some((&code[..mark], then, &code[mark + then.len() + 2..]))
}

/// Splits `condition&&value` at its last `&&`.
pub fn guarded(code: &str) -> Option<(&str, &str)> {
    let (at, _) = top_level(code).filter(|(at, byte)| *byte == b'&' && code[*at..].starts_with("&&")).last()?;
    Some((&code[..at], &code[at + 2..]))
}

/// The function and the arguments of `function(arguments)`.
pub fn call(code: &str) -> Option<(&str, &str)> {
    let (function, rest) = code.split_once('(')?;
    inside(&code[function.len()..]).filter(|list| Some(*list) == rest.strip_suffix(')')).map(|list| (function, list))
}

pub fn string(code: &str) -> Option<String> {
    let plain = pattern!(r"^(?:`([^`$\\\n]*)`|'([^'\\]*)')$").captures(code);
    plain.map(|found| found.extract::<1>().1[0].to_owned()).or_else(|| serde_json::from_str(code).ok())
}

/// An object, array, string or boolean that is written out in full.
pub fn literal(code: &str) -> Option<Value> {
    fn read(code: &str, depth: usize) -> Option<Value> {
        let depth = depth.checked_sub(1)?;
        let field = |entry: &str| {
            let key = until(entry, b":")?;
            Some((string(key).unwrap_or(key.into()), read(&entry[key.len() + 1..], depth)?))
        };
        match code.as_bytes() {
            [b'{', ..] => items(inside(code)?).into_iter().map(field).collect::<Option<_>>().map(Value::Object),
            [b'[', ..] => items(inside(code)?).into_iter().map(|item| read(item, depth)).collect(),
            b"!0" | b"!1" => Some((code == "!0").into()),
            _ => string(code).map(Value::String),
        }
    }
    read(code, MAX_DEPTH)
}

/// The chunk in which names are looked up. Each has minified names of its own.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub bundle: &'a [Chunk],
    pub chunk: &'a Chunk,
}

impl<'a> Scope<'a> {
    /// Each place at which `anchor` matches, with the code from its first group on.
    pub fn search(bundle: &'a [Chunk], anchor: &Regex) -> Vec<(Self, &'a str)> {
        let in_chunk = |chunk: &'a Chunk| {
            anchor
                .captures_iter(&chunk.code)
                .filter_map(move |found| Some((Self { bundle, chunk }, &chunk.code[found.get(1)?.start()..])))
        };
        bundle.iter().flat_map(in_chunk).collect()
    }

    /// What follows each match of `shape`, in which `NAME` stands for a whole name.
    fn after(self, shape: &str, name: &str) -> Vec<&'a str> {
        let (code, Ok(shape)) = (&self.chunk.code, Regex::new(&shape.replace("NAME", &regex::escape(name)))) else {
            return Vec::new();
        };
        let is_whole =
            |found: &regex::Match| !code[..found.start()].ends_with(|c: char| c.is_alphanumeric() || "_$.".contains(c));
        shape.find_iter(code).filter(is_whole).map(|found| &code[found.end()..]).collect()
    }

    /// The local names that `name` or `module.name` may stand for.
    fn locals(self, name: &'a str) -> Vec<(Self, &'a str)> {
        let Some((module, export)) = name.split_once('.') else { return vec![(self, name)] };
        let required = self
            .after(r#"NAME=require\(["'`]"#, module)
            .into_iter()
            .filter_map(|rest| rest.split(['"', '\'', '`']).next());
        let imported = required
            .map(|path| self.chunk.resolve(path))
            .find_map(|path| self.bundle.iter().find(|chunk| chunk.path == path));
        let scope = Self { chunk: imported.unwrap_or(self.chunk), ..self };
        let exported = r#"exports\.NAME=|NAME:(?:\(\)=>)?|exports,["`]NAME["`],\{enumerable:!0,get:(?:\(\)=>|function\(\)\{return )"#;
        scope.after(exported, export).into_iter().filter_map(|rest| Some((scope, until(rest, b",;})")?))).collect()
    }

    /// The one value that `read` gets from what a name is set to. A name that has several is not guessed at.
    pub fn constant<T: PartialEq>(self, name: &'a str, read: &impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let is_name = |code: &str| pattern!(r"^[A-Za-z_$][\w$]*(\.[\w$]+)?$").is_match(code);
        let mut codes = vec![(self, name)];
        for _ in 0..MAX_HOPS {
            let values: Vec<_> = codes.iter().filter_map(|(_, code)| read(code)).collect();
            if !values.is_empty() {
                return only(values);
            } else if codes.len() > MAX_DEPTH {
                return None;
            }
            let names =
                codes.into_iter().filter(|(_, code)| is_name(code)).flat_map(|(scope, name)| scope.locals(name));
            let assigned = |(scope, name): (Self, &'a str)| {
                scope.after("NAME=", name).into_iter().filter_map(move |rest| Some((scope, until(rest, b",;})")?)))
            };
            codes = names.flat_map(assigned).collect();
        }
        None
    }

    /// The expression that the one function of this name ends by returning.
    pub fn returned(self, name: &'a str) -> Option<(Self, &'a str)> {
        let of_function = |(scope, name): (Self, &'a str)| {
            scope.after(r"function NAME\([^()]*\)", name).into_iter().filter_map(move |rest| {
                let body = inside(rest)?;
                let starts_statement = |at: usize| at == 0 || body[..at].ends_with([';', '}']);
                let is_return = |at: usize| body[at..].starts_with("return") && starts_statement(at);
                let (last, _) = top_level(body).filter(|(at, byte)| *byte == b'r' && is_return(*at)).last()?;
                let returned = &body[last + "return".len()..];
                until(returned, b";").is_none().then_some((scope, returned.trim()))
            })
        };
        let [only] = self.locals(name).into_iter().flat_map(of_function).collect::<Vec<_>>()[..] else { return None };
        Some(only)
    }
}

/// The value, if there is one and all are the same.
pub fn only<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    values.next().filter(|first| values.all(|other| other == *first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_in_strings_templates_and_brackets_do_not_split() {
        let list = inside(r#"{a:"x,\"}",b:`é,${f({c:`,`},2)}`,...g?.h&&{d:[1,2]}},rest}"#).unwrap();
        assert_eq!(items(list), [r#"a:"x,\"}""#, "b:`é,${f({c:`,`},2)}`", "...g?.h&&{d:[1,2]}"]);
        assert_eq!(ternary(r#"a?.b??c?"x:":"y""#), Some(("a?.b??c", r#""x:""#, r#""y""#)));
        assert_eq!((inside("{never closed"), literal(&"[".repeat(9000))), (None, None));
    }
}
