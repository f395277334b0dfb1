//! Splits shell text into commands, as far as a linter needs. It takes any text, since a skill's commands have placeholders.

use cowork_types::pattern;

const MAX_DEPTH: usize = 8;
const KEYWORDS: [&str; 13] = ["!", "{", "}", "$", "do", "done", "elif", "else", "fi", "if", "then", "until", "while"];
const WRAPPERS: [&str; 6] = ["env", "exec", "nohup", "sudo", "time", "timeout"];

#[derive(Debug, Default, Clone)]
pub struct Command {
    pub line: usize,
    /// Without their quotes. The first is the program.
    pub words: Vec<String>,
    /// The `NAME=value` words in front of it.
    pub assignments: Vec<String>,
    /// The targets of `>` and `>>`.
    pub writes: Vec<String>,
    /// Something handles its failure: `||`, or `if` and its kin.
    pub is_guarded: bool,
}

impl Command {
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| word.rsplit('/').next().unwrap_or(word))
    }

    pub fn all_words(&self) -> impl Iterator<Item = &String> {
        self.assignments.iter().chain(&self.words).chain(&self.writes)
    }

    /// The files and folders that it makes or changes.
    pub fn targets(&self) -> Vec<&String> {
        let operands = self.words.iter().skip(1).filter(|word| !word.starts_with('-'));
        let mut targets = match self.program() {
            "mkdir" | "touch" | "tee" | "rm" => operands.collect(),
            "cp" | "mv" => Vec::from_iter(operands.skip(1).last()),
            _ => Vec::new(),
        };
        let is_output = |pair: &&[String]| pattern!("^--out(put)?(-?(dir|file))?$|^-o$").is_match(&pair[0]);
        targets.extend(self.words.windows(2).filter(is_output).map(|pair| &pair[1]).chain(&self.writes));
        targets
    }
}

struct Lexer<'a> {
    rest: &'a str,
    line: usize,
    depth: usize,
    done: Vec<Command>,
}

/// `line` is the number of the text's first line.
pub fn commands(text: &str, line: usize) -> Vec<Command> {
    let mut lexer = Lexer { rest: text, line, depth: 0, done: Vec::new() };
    lexer.list(None);
    lexer.done.sort_by_key(|command| command.line);
    lexer.done
}

impl<'a> Lexer<'a> {
    fn skip(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        (self.rest, self.line) = (rest, self.line + taken.matches('\n').count());
        taken
    }

    fn take(&mut self, shape: &regex::Regex) -> Option<&'a str> {
        shape.find(self.rest).map(|found| self.skip(found.end()))
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|first| _ = self.skip(first.len_utf8()))
    }

    fn up_to(&mut self, end: &str) -> &'a str {
        let taken = self.skip(self.rest.find(end).unwrap_or(self.rest.len()));
        self.skip(end.len().min(self.rest.len()));
        taken
    }

    fn nested(&mut self, closer: char) {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            _ = self.up_to(&closer.to_string())
        } else {
            self.list(Some(closer))
        }
        self.depth -= 1;
    }

    /// Reads commands up to `closer`.
    fn list(&mut self, closer: Option<char>) {
        let (mut command, mut chain, mut heredoc) = (Command::default(), self.done.len(), None::<String>);
        let mut open_cases = 0_usize;
        loop {
            self.take(pattern!(r"^(?:[ \t\r]|\\\r?\n)*(?:#[^\n]*)?"));
            if command.words.is_empty() {
                command.line = self.line;
            }
            let is_closed = closer == Some('`') && self.rest.starts_with('`');
            if let Some(end) = self
                .take(pattern!(r"^(?:\|\||&&|;;|[;|\n)]|&(?:\s|$))"))
                .or((is_closed || self.rest.is_empty()).then_some(""))
            {
                let ended = std::mem::take(&mut command);
                open_cases = (open_cases + usize::from(ended.program() == "case"))
                    .saturating_sub((ended.program() == "esac").into());
                let is_tested = ended.is_guarded;
                self.done.extend(Some(ended).filter(|it| it.all_words().next().is_some()));
                if end == "||" || is_tested {
                    self.done[chain..].iter_mut().for_each(|command| command.is_guarded = true);
                }
                match end {
                    // The patterns of a `case` are no commands.
                    ")" if open_cases > 0 || closer != Some(')') => self.done.truncate(chain),
                    ")" => return,
                    "" => {
                        self.next();
                        return;
                    }
                    _ => {}
                }
                if let Some(mark) = heredoc.take_if(|_| end.ends_with('\n')) {
                    while !self.rest.is_empty() && self.up_to("\n").trim() != mark {}
                }
                if end != "|" && end != "&&" {
                    chain = self.done.len();
                }
            } else if self.take(pattern!(r"^(?:function[ \t]+[\w:.-]+(?:[ \t]*\(\))?|[\w:.-]+[ \t]*\(\))")).is_some() {
                // A function's name is no command.
            } else if let Some(open) = self.take(pattern!(r"^(?:\[\[\s|\(\()")) {
                self.up_to(if open == "((" { "))" } else { "]]" });
            } else if self.take(pattern!(r"^[<>]?\(")).is_some() {
                self.nested(')');
            } else if let Some(sign) = self.take(pattern!(r"^[0-9&]?(?:>>?[&|]?|<<<|<<-?|<[ \t])[ \t]*")) {
                let target = self.word(closer);
                match sign.trim() {
                    "<<" | "<<-" => heredoc = Some(target),
                    sign if sign.ends_with('>') => command.writes.push(target),
                    _ => {}
                }
            } else {
                let word = self.word(closer);
                let is_preamble =
                    KEYWORDS.contains(&&*word) || WRAPPERS.contains(&&*word) || pattern!(r"^\d+[sm]?$").is_match(&word);
                match command.words.is_empty() {
                    true if is_preamble => {
                        command.is_guarded |= ["if", "elif", "while", "until", "!"].contains(&&*word)
                    }
                    true if pattern!(r"^\w+(\[[^\]]*\])?\+?=").is_match(&word) => command.assignments.push(word),
                    _ => command.words.push(word),
                }
            }
        }
    }

    fn word(&mut self, closer: Option<char>) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        loop {
            let before = self.rest;
            if let Some(plain) =
                self.take(pattern!(r"^(?:[\w./:,@%+*~-]+|<[A-Za-z][^<>\n]{0,60}>|\$\{[^}\n]{0,200}\})"))
            {
                word += plain;
                continue;
            }
            let is_end = |next: char| {
                (next.is_whitespace() || ";|&<>()".contains(next)) && !is_quoted || Some(next) == closer && next == '`'
            };
            let starts_array = word.ends_with('=') && before.starts_with('(');
            match before.chars().next().filter(|next| starts_array || !is_end(*next)) {
                // Text that is no shell may start with any sign.
                None if word.is_empty() && !is_quoted && before.starts_with(['&', '<', '\u{a0}']) => {
                    word.extend(self.next())
                }
                None => break,
                Some('(') if !is_quoted => _ = self.up_to(")"),
                Some(next) => match self.next().unwrap_or(next) {
                    '"' => is_quoted = !is_quoted,
                    '\'' if !is_quoted => word += self.up_to("'"),
                    '\\' => word.extend(self.next().filter(|next| !"\r\n".contains(*next))),
                    '$' if self.rest.starts_with("((") => _ = self.up_to("))"),
                    '$' if self.rest.starts_with('(') => {
                        self.next();
                        self.nested(')');
                        word += &before[..before.len() - self.rest.len()];
                    }
                    '`' => {
                        self.nested('`');
                        word += "$(…)";
                    }
                    other => word.push(other),
                },
            }
        }
        self.take(pattern!(r"^[^\S\n]+"));
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_from_the_text_around_them() {
        for (text, expected) in [
            ("A=1 python3 \"a b.py\" --x \\\n  <in file> > out # it's", "1:python3,a b.py,--x,<in file>"),
            ("x=$(curl u | jq .) || true\nls", "1:curl,u? 1:jq,.? 1:? 1:true 2:ls"),
            ("if ! wget u; then a; fi", "1:wget,u? 1:a"),
            ("cat <<'END'\nbrew it\nEND\nf() { b; }", "1:cat 4:b"),
            ("case $1 in\n -a|--all) c ;;\nesac", "1:case,$1,in 2:c 3:esac"),
            ("a=(x y); [[ a =~ (b|c) ]] && d", "1: 1:d"),
        ] {
            let show =
                |it: &Command| format!("{}:{}{}", it.line, it.words.join(","), if it.is_guarded { "?" } else { "" });
            assert_eq!(Vec::from_iter(commands(text, 1).iter().map(show)).join(" "), expected, "{text}");
        }
    }

    #[test]
    fn any_text_is_read_to_its_end() {
        let signs = [
            "(", ")", "`", "\"", "'", "$(", "<", ">", "&", "|", "\\", "\n", " ", "a=", "é", "\u{a0}", "\u{2003}", "<<",
            "case ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text = String::from_iter((0..12).map(|_| signs[random.usize(..signs.len())]));
            assert!(commands(&text, 1).len() <= text.len(), "{text}");
        }
        assert!(commands(&"$(".repeat(100_000), 1).len() < 10);
    }
}
