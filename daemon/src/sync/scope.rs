//! Looks up constants and functions in minified JavaScript. What it cannot read is `None`.

use super::asar::Chunk;
use cowork_analyze::javascript::Expression;
use cowork_types::pattern;
use regex::Regex;

const MAX_CANDIDATES: usize = 32;
const MAX_HOPS: usize = 4;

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

    /// The object or array that starts at the first group of each match.
    pub fn search_literals(bundle: &'a [Chunk], anchor: &Regex) -> Vec<(Self, Expression<'a>)> {
        let read = |(scope, code)| Some((scope, Expression::at_start_of(code)?.receiver().clone()));
        Self::search(bundle, anchor).into_iter().filter_map(read).collect()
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

    fn expressions_after(self, shape: &str, name: &str) -> impl Iterator<Item = (Self, Expression<'a>)> + use<'a> {
        self.after(shape, name).into_iter().filter_map(move |rest| Some((self, Expression::at_start_of(rest)?)))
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
        scope.expressions_after(exported, export).map(|(scope, local)| (scope, local.code)).collect()
    }

    /// The one value that `read` gets from what a name is set to. A name that has several is not guessed at.
    pub fn constant<T: PartialEq>(
        self,
        name: &Expression<'a>,
        read: &impl Fn(&Expression<'a>) -> Option<T>,
    ) -> Option<T> {
        let is_name = |code: &str| pattern!(r"^[A-Za-z_$][\w$]*(\.[\w$]+)?$").is_match(code);
        let mut candidates = vec![(self, name.clone())];
        for _ in 0..MAX_HOPS {
            let values: Vec<_> = candidates.iter().filter_map(|(_, candidate)| read(candidate)).collect();
            if !values.is_empty() {
                return only(values);
            } else if candidates.len() > MAX_CANDIDATES {
                return None;
            }
            let names = candidates.into_iter().filter(|(_, candidate)| is_name(candidate.code));
            let locals = names.flat_map(|(scope, name)| scope.locals(name.code));
            candidates = locals.flat_map(|(scope, name)| scope.expressions_after("NAME=", name)).collect();
        }
        None
    }

    /// The expression that the one function of this name ends by returning.
    pub fn returned(self, name: &'a str) -> Option<(Self, Expression<'a>)> {
        let of_function = |(scope, name): (Self, &'a str)| {
            let bodies = scope.after(r"function NAME\([^()]*\)", name).into_iter();
            bodies.filter_map(move |body| Some((scope, Expression::returned_by(body)?)))
        };
        let mut found = self.locals(name).into_iter().flat_map(of_function);
        found.next().filter(|_| found.next().is_none())
    }
}

/// The value, if there is one and all are the same.
pub fn only<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    values.next().filter(|first| values.all(|other| other == *first))
}
