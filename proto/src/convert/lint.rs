use crate::v1;
use crate::v1::finding::Severity as Wire;
use cowork_types::views::lint::{Finding, Severity};

impl From<Finding> for v1::Finding {
    fn from(Finding { severity, rule, message, fix, file, line, column }: Finding) -> Self {
        let severity = match severity {
            Severity::Error => Wire::Error,
            Severity::Warn => Wire::Warning,
            Severity::Info => Wire::Info,
        };
        let [line, column] = [line, column].map(|number| number.and_then(|it| it.try_into().ok()).unwrap_or_default());
        Self {
            severity: severity.into(),
            rule: rule.into(),
            message,
            fix,
            location: Some(v1::Location { file, line, column }),
        }
    }
}
