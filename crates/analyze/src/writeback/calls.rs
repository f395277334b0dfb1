//! The calls of a script that write, and whether the page would notice that one failed.

use super::script::{Folded, Property, Script, property};
use super::{AnalysisError, Write, is_local};
use cowork_types::pattern;
use oxc_ast::AstKind;
use oxc_ast::ast::{CallExpression, Expression, LogicalOperator};
use oxc_span::GetSpan;
use std::collections::{HashMap, HashSet};

const PAST_STATEMENT: usize = 300;
const MAX_WINDOW: usize = 1500;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Client {
    Known,
    Beacon,
    /// A function of the page's own, which looks at the status itself.
    Checked,
    /// Something with a `post` method.
    Other,
}

#[derive(Clone)]
struct Request<'a> {
    /// `None` if it cannot be worked out.
    method: Option<String>,
    url: Option<&'a Expression<'a>>,
    client: Client,
}

impl Request<'_> {
    fn may_commit(&self) -> bool {
        self.method.as_ref().is_none_or(|method| ["POST", "PUT", "PATCH", "DELETE"].contains(&method.as_str()))
    }
}

fn checks_status(code: &str) -> bool {
    pattern!(r"\b(res|resp|response|r)\.ok\b|\.status\s*[=!<>]").is_match(code)
}

fn argument<'a>(call: &'a CallExpression<'a>, index: usize) -> Option<&'a Expression<'a>> {
    call.arguments.get(index)?.as_expression()
}

fn ancestors<'s, 'a>(script: &'s Script<'a>, node: usize) -> impl Iterator<Item = AstKind<'a>> + 's {
    std::iter::successors(script.nodes[node].1, |node| script.nodes[*node].1).map(|node| script.nodes[node].0)
}

fn request<'a>(script: &Script<'a>, call: &'a CallExpression<'a>) -> Option<Request<'a>> {
    let word = |value| Some(script.string(value)).filter(|word| word.is_whole).map(|word| word.start.to_uppercase());
    let method_in = |options: Option<&'a Expression<'a>>, key| match options
        .map(|options| property(script.resolve(options), key))
    {
        None | Some(Property::Absent) => Some("GET".into()),
        Some(Property::Is(method)) => word(method),
        Some(Property::Unknown) => None,
    };
    let (receiver, name) = match &call.callee {
        Expression::Identifier(name) => ("", script.text(name.span)),
        Expression::StaticMemberExpression(member) => {
            (script.text(member.object.span()), member.property.name.as_str())
        }
        _ => return None,
    };
    let (first, second, verb) = (argument(call, 0), argument(call, 1), name.strip_suffix("Form").unwrap_or(name));
    let (method, url, client) = match (receiver, verb) {
        ("" | "window" | "globalThis" | "self", "fetch") => (method_in(second, "method"), first, Client::Known),
        (_, "sendBeacon") => (Some("POST".into()), first, Client::Beacon),
        (_, "open") if second.is_some() && !["", "window", "document", "indexedDB"].contains(&receiver) => {
            (first.and_then(word), second, Client::Known)
        }
        ("axios" | "$" | "jQuery", "post" | "put" | "patch" | "delete") => {
            (Some(verb.to_uppercase()), first, Client::Known)
        }
        ("", "axios") | ("axios", "request") | ("$" | "jQuery", "ajax") => {
            let options = second.or(first);
            let url = if let Property::Is(url) = property(script.resolve(options?), "url") { Some(url) } else { first };
            let method = method_in(options, "method").and_then(|method| {
                if method == "GET" && verb == "ajax" { method_in(options, "type") } else { Some(method) }
            });
            (method, url, Client::Known)
        }
        (_, "post" | "put" | "patch") if !receiver.is_empty() => (Some(verb.to_uppercase()), first, Client::Other),
        _ => return None,
    };
    Some(Request { method, url, client })
}

/// The name of the declared function that `node` is in, and the place of the parameter that it sends to.
fn wrapper<'a>(script: &Script<'a>, node: usize, request: &Request<'a>) -> Option<(&'a str, usize, Client)> {
    let mut outward = ancestors(script, node).skip_while(|node| !node.is_function_like());
    let (name, parameters, span) = match (outward.next()?, outward.next()) {
        (AstKind::Function(function), Some(AstKind::VariableDeclarator(declared))) => {
            (declared.id.span(), &function.params, function.span)
        }
        (AstKind::ArrowFunctionExpression(arrow), Some(AstKind::VariableDeclarator(declared))) => {
            (declared.id.span(), &arrow.params, arrow.span)
        }
        (AstKind::Function(function), _) => (function.id.as_ref()?.span, &function.params, function.span),
        _ => return None,
    };
    let url = script.text(request.url?.span());
    let place = parameters.items.iter().position(|parameter| script.text(parameter.pattern.span()) == url)?;
    Some((script.text(name), place, if checks_status(script.text(span)) { Client::Checked } else { Client::Known }))
}

/// Whether the nearest condition lets the call happen. `None` if that cannot be told.
fn guard(script: &Script, node: usize) -> Result<Option<bool>, AnalysisError> {
    let call = script.nodes[node].0.span();
    let is_in = |part: oxc_span::Span| part.contains_inclusive(call);
    for outer in ancestors(script, node).take_while(|node| !node.is_function_like()) {
        let (test, wanted) = match outer {
            AstKind::SwitchCase(_) => {
                return Err(("unsupported-guard", "a write stands in a `switch`, whose cases are not followed".into()));
            }
            AstKind::IfStatement(branch) => (&branch.test, is_in(branch.consequent.span())),
            AstKind::ConditionalExpression(branch) => (&branch.test, is_in(branch.consequent.span())),
            AstKind::LogicalExpression(both) if both.operator == LogicalOperator::And => (&both.left, true),
            _ => continue,
        };
        if !is_in(test.span()) {
            return Ok(script.truth(test).map(|holds| holds == wanted));
        }
    }
    Ok(Some(true))
}

fn judge<'a>(script: &Script<'a>, node: usize, request: &Request<'a>) -> Result<Option<Write>, AnalysisError> {
    let url = request.url.map(|url| script.string(url)).unwrap_or_default();
    let has_host = |url: &Folded| url.is_whole || pattern!(r"^(\w+:)?//[^/]+/").is_match(&url.start);
    if !request.may_commit() || has_host(&url) && !is_local(&url.start) {
        return Ok(None);
    }
    let (happens, call) = (guard(script, node)?, script.nodes[node].0.span());
    let end = ancestors(script, node)
        .find(|node| node.is_statement())
        .map_or(call.end, |statement| statement.span().end) as usize;
    let (start, code) = (call.start as usize, script.code);
    let window = &code[start..code.floor_char_boundary((end + PAST_STATEMENT).min(start + MAX_WINDOW))];
    let is_used = match ancestors(script, node).find(|node| !matches!(node, AstKind::AwaitExpression(_))) {
        Some(
            AstKind::ExpressionStatement(_)
            | AstKind::StaticMemberExpression(_)
            | AstKind::LogicalExpression(_)
            | AstKind::UnaryExpression(_),
        ) => false,
        other => other.is_some(),
    };
    let reports_success = pattern!(r"(?i)\b(saved\b|submitt|persist|complet|success|delet|remov)");
    let (is_lost, why) = match request.client {
        _ if happens == Some(false) => return Ok(None),
        _ if request.method.is_none() => (false, "its method is not known"),
        _ if !url.is_whole => (false, "its address is not known"),
        _ if happens.is_none() => (false, "it may or may not be reached"),
        Client::Other => (false, "it may or may not be an HTTP client"),
        Client::Beacon => (true, "a beacon never learns that it failed"),
        _ if pattern!(r"createObjectURL|\.download\s*=|triggerDownload").is_match(window) => {
            (true, "the download that it falls back on fails too")
        }
        client
            if client == Client::Checked
                || checks_status(code[start..end].split(".catch").next().unwrap_or_default()) =>
        {
            (false, "the page does look at the status")
        }
        _ if is_used => (false, "the response is handled elsewhere"),
        _ if reports_success.is_match(window) => (true, "the page reports success without looking at the status"),
        _ => (false, "the page does not look at the status"),
    };
    let shown = if url.is_whole { url.start } else { request.url.map_or("", |url| script.text(url.span())).into() };
    Ok(Some(Write { offset: start, url: shown, is_lost, why }))
}

pub(super) fn writes(script: &Script) -> Result<Vec<Write>, AnalysisError> {
    let calls = script.nodes.iter().enumerate().filter_map(|(node, (kind, _))| {
        if let AstKind::CallExpression(call) = kind { Some((node, *call)) } else { None }
    });
    let mut requests: Vec<_> = calls.clone().filter_map(|(node, call)| Some((node, request(script, call)?))).collect();
    let committing = requests.iter().filter(|(_, request)| request.may_commit() && request.client == Client::Known);
    let wrappers = committing.filter_map(|(node, request)| {
        wrapper(script, *node, request)
            .map(|(name, place, client)| (name, (*node, place, Request { client, ..request.clone() })))
    });
    let (wrappers, mut wrapped): (HashMap<_, _>, _) = (wrappers.collect(), HashSet::new());
    for (node, call) in calls {
        if let Some((inner, place, request)) =
            call.callee.get_identifier_reference().and_then(|name| wrappers.get(name.name.as_str()))
        {
            requests.push((node, Request { url: argument(call, *place), ..request.clone() }));
            wrapped.insert(*inner);
        }
    }
    let judged = requests
        .iter()
        .filter(|(node, _)| !wrapped.contains(node))
        .map(|(node, request)| judge(script, *node, request));
    judged.filter_map(Result::transpose).collect()
}
