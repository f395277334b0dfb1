//! `Projects.Complete`, `Projects.Describe` and `Projects.AddRules`

use cowork_analyze::editing::answers::{self, Insertion};
use cowork_analyze::editing::{Columns, Completion, Cursor};
use cowork_proto::v1;
use cowork_proto::v1::completions_response::Item;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result, json};

fn at_cursor<T>(
    request: &v1::CursorRequest,
    settings: &Settings,
    ask: impl FnOnce(&Cursor) -> Option<(T, Columns)>,
) -> Result<(Option<T>, Option<v1::Span>)> {
    let file = settings.absolute(request.path.as_ref());
    let found = ask(&Cursor::new(&file, &request.text, (request.line as usize, request.column as usize))?);
    let span = |columns: Columns| v1::Span { column: columns.start as u32, end_column: columns.end as u32 };
    Ok(found.map(|(found, columns)| (found, span(columns))).unzip())
}

pub(super) fn complete(request: &v1::CursorRequest, settings: &Settings) -> Result<v1::CompletionsResponse> {
    let (completions, span) = at_cursor(request, settings, |cursor| cursor.completions())?;
    let item = |Completion { label, text, is_key, documentation }| Item { label, text, is_key, documentation };
    Ok(v1::CompletionsResponse { items: completions.into_iter().flatten().map(item).collect(), span })
}

pub(super) fn describe(request: &v1::CursorRequest, settings: &Settings) -> Result<v1::DescribeResponse> {
    let (documentation, span) = at_cursor(request, settings, |cursor| cursor.description())?;
    Ok(v1::DescribeResponse { documentation, span })
}

pub(super) fn add_rules(request: &v1::AddRulesRequest, settings: &Settings) -> Result<v1::AddRulesResponse> {
    let rules = request.rules_json.iter().map(|rule| json::parse(rule)).collect::<Result<Vec<_>, _>>();
    let rules = rules.map_err(|error| Error::usage(format!("rules_json is not JSON: {}", json::explain(&error))))?;
    let file = settings.absolute(request.path.as_ref());
    let response = |Insertion { position: (line, column), text }| v1::AddRulesResponse {
        location: Some(v1::Location { file: file.to_string_lossy().into(), line: line as u32, column: column as u32 }),
        text,
    };
    Ok(answers::add(&file, &request.text, &rules)?.map(response).unwrap_or_default())
}
