//! Parses a script, and works out the values that are the same on every run of it.

use super::AnalysisError;
use crate::javascript::{count_tokens, with_stack_for};
use cowork_types::pattern;
use oxc_ast::AstKind;
use oxc_ast::ast::{BinaryOperator, Expression, ObjectPropertyKind, UnaryOperator};
use oxc_ast_visit::Visit;
use oxc_span::GetSpan;
use oxc_span::{SourceType, Span};
use std::cell::Cell;
use std::collections::HashMap;

const MAX_NODES: usize = 20_000;
const MAX_TOKENS: usize = 100_000;
const MAX_HOPS: usize = 6;
const MAX_STEPS: usize = 1000;

#[derive(Default)]
pub struct Script<'a> {
    pub code: &'a str,
    /// Parents first, each with the index of its own.
    pub nodes: Vec<(AstKind<'a>, Option<usize>)>,
    /// The variables that are declared once and never changed.
    constants: HashMap<&'a str, &'a Expression<'a>>,
    open: Vec<usize>,
    steps: Cell<usize>,
}

impl<'a> Visit<'a> for Script<'a> {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        self.nodes.push((kind, self.open.last().copied()));
        self.open.push(self.nodes.len() - 1);
    }

    fn leave_node(&mut self, _: AstKind<'a>) {
        self.open.pop();
    }
}

/// Parses `code`, and hands the script to `examine`.
pub fn parse<T: Send>(code: &str, examine: fn(&Script) -> Result<T, AnalysisError>) -> Result<T, AnalysisError> {
    let too_large = || ("node-limit", format!("a script is past the limit of {MAX_NODES} nodes"));
    let tokens = count_tokens(code);
    if tokens > MAX_TOKENS {
        return Err(too_large());
    }
    let analyse = || {
        let arena = oxc_allocator::Allocator::default();
        let options = oxc_parser::ParseOptions {
            allow_return_outside_function: true,
            preserve_parens: false,
            ..Default::default()
        };
        let parse = |kind| oxc_parser::Parser::new(&arena, code, kind).with_options(options).parse();
        let parsed = Some(parse(SourceType::mjs()))
            .filter(|parsed| !parsed.diagnostics.has_errors())
            .unwrap_or_else(|| parse(SourceType::cjs()));
        if let Some(error) = parsed.diagnostics.errors().next() {
            return Err(("parse", format!("a script does not parse: {error}")));
        }
        let mut script = Script { code, ..Script::default() };
        script.visit_program(&parsed.program);
        if script.nodes.len() > MAX_NODES {
            return Err(too_large());
        }
        script.find_constants();
        examine(&script)
    };
    // Folding recurses once for each step.
    let outcome = with_stack_for(tokens + MAX_STEPS, analyse).map_err(|_| too_large())?;
    outcome.unwrap_or(Err(("parse", "the parser failed".into())))
}

/// A string, or as much of its start as is known.
#[derive(Default, Clone)]
pub struct Folded {
    pub start: String,
    pub is_whole: bool,
}

impl Folded {
    pub fn whole(text: &str) -> Self {
        Self { start: text.into(), is_whole: true }
    }

    fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut joined = Self::whole("");
        for part in parts {
            joined = Self { start: joined.start + cowork_types::text::cut(&part.start, 2000), ..part };
            if !joined.is_whole {
                break;
            }
        }
        joined
    }
}

/// What an object has under a key.
pub enum Property<'a> {
    Is(&'a Expression<'a>),
    Absent,
    Unknown,
}

impl<'a> Script<'a> {
    pub fn text(&self, span: Span) -> &'a str {
        &self.code[span.start as usize..span.end as usize]
    }

    fn find_constants(&mut self) {
        let (mut bindings, mut changed) = (HashMap::<_, usize>::new(), Vec::new());
        for (node, _) in &self.nodes {
            match node {
                AstKind::BindingIdentifier(name) => *bindings.entry(self.text(name.span)).or_default() += 1,
                AstKind::VariableDeclarator(declared) => {
                    self.constants.extend(declared.init.as_ref().map(|value| (self.text(declared.id.span()), value)))
                }
                AstKind::AssignmentExpression(assignment) => changed.push(self.text(assignment.left.span())),
                AstKind::UpdateExpression(update) => changed.push(self.text(update.argument.span())),
                AstKind::CallExpression(call) => changed.extend(
                    Some(self.text(call.callee.span()))
                        .filter(|callee| pattern!(r"^[\w$]+\.(push|pop|shift|unshift|splice)$").is_match(callee)),
                ),
                _ => {}
            }
        }
        self.constants.retain(|name, _| bindings.get(name) == Some(&1));
        changed
            .iter()
            .filter_map(|target| pattern!(r"[\w$]+").find(target))
            .for_each(|name| _ = self.constants.remove(name.as_str()));
    }

    /// Follows names and the properties of constant objects.
    pub fn resolve(&self, value: &'a Expression<'a>) -> &'a Expression<'a> {
        self.follow(value, MAX_HOPS)
    }

    fn follow(&self, value: &'a Expression<'a>, hops: usize) -> &'a Expression<'a> {
        let next = match value {
            _ if hops == 0 => None,
            Expression::Identifier(name) => self.constants.get(self.text(name.span)).copied(),
            Expression::StaticMemberExpression(member) => {
                match property(self.follow(&member.object, hops - 1), &member.property.name) {
                    Property::Is(value) => Some(value),
                    _ => None,
                }
            }
            _ => None,
        };
        next.map_or(value, |next| self.follow(next, hops - 1))
    }

    pub fn string(&self, value: &'a Expression<'a>) -> Folded {
        self.steps.set(MAX_STEPS);
        self.fold(value)
    }

    fn fold(&self, value: &'a Expression<'a>) -> Folded {
        let Some(steps) = self.steps.get().checked_sub(1) else { return Folded::default() };
        self.steps.set(steps);
        match self.resolve(value) {
            Expression::StringLiteral(text) => Folded::whole(&text.value),
            Expression::NumericLiteral(number) => Folded::whole(self.text(number.span)),
            Expression::TemplateLiteral(template) => {
                Folded::join(template.quasis.iter().enumerate().flat_map(|(index, text)| {
                    [
                        Folded::whole(&text.value.raw),
                        template.expressions.get(index).map_or(Folded::whole(""), |value| self.fold(value)),
                    ]
                }))
            }
            Expression::BinaryExpression(sum) if sum.operator == BinaryOperator::Addition => {
                Folded::join([&sum.left, &sum.right].map(|side| self.fold(side)))
            }
            Expression::CallExpression(call) => {
                let Expression::StaticMemberExpression(method) = &call.callee else { return Folded::default() };
                let fold = |value: Option<&'a Expression<'a>>| value.map(|value| self.fold(value)).unwrap_or_default();
                match (method.property.name.as_str(), self.resolve(&method.object)) {
                    ("slice", text) => self.fold(text),
                    ("join", Expression::ArrayExpression(list)) => {
                        let glue = call.arguments.first().map_or(Folded::whole(","), |glue| fold(glue.as_expression()));
                        Folded::join(
                            list.elements.iter().flat_map(|item| [glue.clone(), fold(item.as_expression())]).skip(1),
                        )
                    }
                    _ => Folded::default(),
                }
            }
            _ => Folded::default(),
        }
    }

    pub fn truth(&self, test: &'a Expression<'a>) -> Option<bool> {
        let (mut test, mut is_negated) = (test, false);
        for _ in 0..MAX_HOPS {
            match self.resolve(test) {
                Expression::BooleanLiteral(flag) => return Some(flag.value != is_negated),
                Expression::UnaryExpression(not) if not.operator == UnaryOperator::LogicalNot => {
                    (test, is_negated) = (&not.argument, !is_negated)
                }
                _ => break,
            }
        }
        None
    }
}

pub fn property<'a>(object: &'a Expression<'a>, key: &str) -> Property<'a> {
    let Expression::ObjectExpression(object) = object else { return Property::Unknown };
    let last = object.properties.iter().rev().find_map(|entry| match entry {
        ObjectPropertyKind::ObjectProperty(entry) => match entry.key.static_name() {
            Some(name) => (name == key).then_some(Property::Is(&entry.value)),
            None => Some(Property::Unknown),
        },
        ObjectPropertyKind::SpreadProperty(_) => Some(Property::Unknown),
    });
    last.unwrap_or(Property::Absent)
}
