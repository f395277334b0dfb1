//! One expression out of a bundle, as a small tree that outlives the parser.
//!
//! A bundle is never parsed whole: it has megabytes, and the stack that the parser may need grows with its input.

use super::{count_tokens, with_stack_for};
use oxc_allocator::Allocator;
use oxc_ast::ast::{self, LogicalOperator, ObjectPropertyKind, UnaryOperator};
use oxc_parser::{ParseOptions, Parser};
use oxc_span::{GetSpan, SourceType, Span};
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
/// For the code that is put around an expression, and for the tree's own depth.
const SPARE_TOKENS: usize = 200;
/// Both `await` and `yield` may stand in such a function.
const FUNCTION: &str = "async function*()";

#[derive(Debug, Clone, PartialEq)]
pub struct Expression<'a> {
    pub code: &'a str,
    pub shape: Shape<'a>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Shape<'a> {
    Text(String),
    Number(f64),
    Boolean(bool),
    /// Its texts and expressions, in order.
    Template(Vec<Expression<'a>>),
    Object(Vec<Entry<'a>>),
    Array(Vec<Entry<'a>>),
    /// `condition ? then : otherwise`
    Conditional {
        condition: &'a str,
        then: Box<Expression<'a>>,
        otherwise: Box<Expression<'a>>,
    },
    /// `condition && value`, split at its last `&&`.
    Guarded {
        condition: &'a str,
        value: Box<Expression<'a>>,
    },
    /// The right side of `??`.
    Fallback(Box<Expression<'a>>),
    Call {
        callee: Box<Expression<'a>>,
        arguments: Vec<Expression<'a>>,
    },
    /// The left side of a dot.
    MemberOf(Box<Expression<'a>>),
    /// Anything else, and whatever is nested too deeply.
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Entry<'a> {
    Keyed(String, Expression<'a>),
    Spread(Expression<'a>),
    /// An array's item, or a value whose key is computed.
    Unkeyed(Expression<'a>),
}

impl<'a> Expression<'a> {
    /// The one that `code` starts with, whatever follows it. A comma ends it.
    pub fn at_start_of(code: &'a str) -> Option<Self> {
        read(code, |window| last_returned("{return(", &window[..length_after("", window)?], "\n)}"))
    }

    /// What a function ends by returning. `code` starts with that function's body.
    pub fn returned_by(code: &'a str) -> Option<Self> {
        read(code, |window| last_returned("", &window[..length_after("async()=>", window)?], ""))
    }

    /// The `[1]` of `[1].map(f).length`.
    pub fn receiver(&self) -> &Self {
        match &self.shape {
            Shape::Call { callee: inner, .. } | Shape::MemberOf(inner) => inner.receiver(),
            _ => self,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Shape::Text(text) = &self.shape { Some(text) } else { None }
    }

    /// Those of an object or an array. Nothing else has any.
    pub fn entries(&self) -> &[Entry<'a>] {
        if let Shape::Object(entries) | Shape::Array(entries) = &self.shape { entries } else { &[] }
    }

    pub fn has_key(&self, wanted: &str) -> bool {
        self.entries().iter().any(|entry| matches!(entry, Entry::Keyed(key, _) if key == wanted))
    }

    /// An object, array, string or boolean that is written out in full.
    pub fn literal(&self) -> Option<Value> {
        let field = |entry: &Entry| match entry {
            Entry::Keyed(key, value) => Some((key.clone(), value.literal()?)),
            _ => None,
        };
        let item = |entry: &Entry| if let Entry::Unkeyed(item) = entry { item.literal() } else { None };
        match &self.shape {
            Shape::Object(entries) => entries.iter().map(field).collect::<Option<_>>().map(Value::Object),
            Shape::Array(entries) => entries.iter().map(item).collect(),
            Shape::Boolean(flag) => Some((*flag).into()),
            _ => self.text().map(Value::from),
        }
    }
}

fn read<'a>(code: &'a str, parse: fn(&'a str) -> Option<Expression<'a>>) -> Option<Expression<'a>> {
    let window = &code[..code.floor_char_boundary(MAX_BYTES)];
    let expression = with_stack_for(count_tokens(window) + SPARE_TOKENS, || parse(window)).ok()?.ok()??;
    // One that fills the window may go on past it.
    (expression.code.len() < window.len() || window.len() == code.len()).then_some(expression)
}

fn parser<'s>(arena: &'s Allocator, source: &'s str) -> Parser<'s> {
    Parser::new(arena, source, SourceType::cjs())
        .with_options(ParseOptions { preserve_parens: false, ..ParseOptions::default() })
}

/// How much of `code` belongs to the expression that `lead` begins. oxc cannot parse a prefix, but as the first arm
/// of a conditional the expression must be followed by a colon, and the error points at what follows it in its place.
fn length_after(lead: &str, code: &str) -> Option<usize> {
    let (arena, source) = (Allocator::default(), format!("{FUNCTION}{{0?{lead}{code}"));
    let diagnostics = parser(&arena, &source).parse_expression().err()?;
    let end = diagnostics.errors().next()?.labels.iter().map(|label| label.offset()).max()?;
    (end as usize).checked_sub(source.len() - code.len()).filter(|length| code.is_char_boundary(*length))
}

/// The three texts make a function's body.
fn last_returned<'a>(before: &str, code: &'a str, after: &str) -> Option<Expression<'a>> {
    let (arena, source) = (Allocator::default(), format!("{FUNCTION}{before}{code}{after}"));
    let ast::Expression::FunctionExpression(function) = parser(&arena, &source).parse_expression().ok()? else {
        return None;
    };
    let ast::Statement::ReturnStatement(last) = function.body.as_ref()?.statements.last()? else { return None };
    Some(Source { code, offset: FUNCTION.len() + before.len() }.convert(last.argument.as_ref()?, MAX_DEPTH))
}

struct Source<'a> {
    code: &'a str,
    /// Where `code` lay in what was parsed.
    offset: usize,
}

impl<'a> Source<'a> {
    fn text(&self, span: Span) -> &'a str {
        let [start, end] = [span.start, span.end].map(|at| (at as usize).saturating_sub(self.offset));
        self.code.get(start..end).unwrap_or_default()
    }

    fn convert(&self, node: &ast::Expression, depth: usize) -> Expression<'a> {
        let shape = depth.checked_sub(1).and_then(|depth| self.shape(node, depth));
        Expression { code: self.text(node.span()), shape: shape.unwrap_or(Shape::Other) }
    }

    fn shape(&self, node: &ast::Expression, depth: usize) -> Option<Shape<'a>> {
        use ast::Expression as Node;
        let inner = |node: &Node| self.convert(node, depth);
        let boxed = |node: &Node| Box::new(inner(node));
        Some(match node {
            Node::StringLiteral(text) => Shape::Text(text.value.to_string()),
            Node::NumericLiteral(number) => Shape::Number(number.value),
            Node::BooleanLiteral(flag) => Shape::Boolean(flag.value),
            Node::UnaryExpression(not) if not.operator == UnaryOperator::LogicalNot => {
                let Node::NumericLiteral(number) = &not.argument else { return None };
                Shape::Boolean(number.value == 0.0)
            }
            Node::TemplateLiteral(template) => {
                let mut parts = Vec::new();
                for (index, text) in template.quasis.iter().enumerate() {
                    let shape = Shape::Text(text.value.cooked.as_ref()?.to_string());
                    parts.push(Expression { code: self.text(text.span), shape });
                    parts.extend(template.expressions.get(index).map(inner));
                }
                if parts.len() == 1 { parts.pop()?.shape } else { Shape::Template(parts) }
            }
            Node::ObjectExpression(object) => {
                Shape::Object(Vec::from_iter(object.properties.iter().map(|entry| match entry {
                    ObjectPropertyKind::SpreadProperty(spread) => Entry::Spread(inner(&spread.argument)),
                    ObjectPropertyKind::ObjectProperty(entry) => match entry.key.static_name() {
                        Some(key) => Entry::Keyed(key.into(), inner(&entry.value)),
                        None => Entry::Unkeyed(inner(&entry.value)),
                    },
                })))
            }
            Node::ArrayExpression(array) => {
                Shape::Array(Vec::from_iter(array.elements.iter().filter_map(|item| match item {
                    ast::ArrayExpressionElement::SpreadElement(spread) => Some(Entry::Spread(inner(&spread.argument))),
                    item => item.as_expression().map(inner).map(Entry::Unkeyed),
                })))
            }
            Node::ConditionalExpression(choice) => Shape::Conditional {
                condition: self.text(choice.test.span()),
                then: boxed(&choice.consequent),
                otherwise: boxed(&choice.alternate),
            },
            Node::LogicalExpression(both) => match (both.operator, inner(&both.right)) {
                (LogicalOperator::Coalesce, fallback) => Shape::Fallback(fallback.into()),
                (LogicalOperator::And, value) => {
                    Shape::Guarded { condition: self.text(both.left.span()), value: value.into() }
                }
                (LogicalOperator::Or, Expression { shape: Shape::Guarded { value, .. }, .. }) => {
                    let Node::LogicalExpression(last) = &both.right else { return None };
                    Shape::Guarded { condition: self.text(both.left.span().merge(last.left.span())), value }
                }
                (LogicalOperator::Or, _) => return None,
            },
            Node::CallExpression(call) => Shape::Call {
                callee: boxed(&call.callee),
                arguments: call.arguments.iter().filter_map(|argument| argument.as_expression()).map(inner).collect(),
            },
            Node::StaticMemberExpression(member) => Shape::MemberOf(boxed(&member.object)),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn start(code: &str) -> Option<&str> {
        Expression::at_start_of(code).map(|expression| expression.code)
    }

    #[test]
    fn an_expression_ends_where_the_grammar_says() {
        for code in [
            r#"{a:"x,\"}",b:`é,${f({c:`,`},2)}`,...g?.h&&{d:[1,2]}}"#,
            r#"{a:s.replace(/["}{,]/g,""),b:1/* ), */}"#,
            "{...await a(),...yield b(),c:this.#d}",
            r#"a?.b??c?"x:":"y""#,
            "18e4",
        ] {
            for rest in ["", ",rest}", ",...rest", ";let", "})", "]"] {
                assert_eq!(start(&format!("{code}{rest}")), Some(code), "before {rest}");
            }
        }
    }

    #[test]
    fn what_is_broken_too_long_or_too_deep_is_not_read() {
        let (deep, long) = ("[".repeat(MAX_BYTES * 2), "1".repeat(MAX_BYTES + 1));
        for code in ["{never closed", "=1", ">1", "", &deep, &long, &"!".repeat(MAX_BYTES)] {
            assert_eq!(start(code), None);
        }
        let nested = "[".repeat(9000) + &"]".repeat(9000);
        assert_eq!(Expression::at_start_of(&nested).unwrap().literal(), None);
    }

    #[test]
    fn a_literal_is_read_only_if_it_is_written_out() {
        let literal = |code| Expression::at_start_of(code).unwrap().receiver().literal();
        assert_eq!(literal(r#"{a:!0,"b-c":[`d\n`,'\x41']}"#), Some(json!({"a": true, "b-c": ["d\n", "A"]})));
        assert_eq!(literal(r#"["a"].includes(b)"#), Some(json!(["a"])));
        assert_eq!(["{a:b}", "{[a]:!0}", "[...a]", "`${a}`"].map(literal), [None, None, None, None]);
    }

    #[test]
    fn a_guard_is_split_at_its_last_and() {
        for (code, expected) in [("a&&b&&{}", "a&&b"), ("a||b&&{}", "a||b")] {
            let Shape::Guarded { condition, value } = Expression::at_start_of(code).unwrap().shape else { panic!() };
            assert_eq!((condition, value.code), (expected, "{}"));
        }
    }

    #[test]
    fn only_the_last_statement_of_a_function_counts() {
        let returned = |code| Expression::returned_by(code).map(|expression| expression.code);
        assert_eq!(returned("{if(a){return 1}return b??2}(()=>{})()"), Some("b??2"));
        assert_eq!(returned("{if(a)return 1;f()}var"), None);
    }
}
