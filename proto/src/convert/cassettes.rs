use crate::v1;
use crate::v1::PrivacyClass;
use crate::v1::verify_cassettes_response as wire;
use cowork_types::views::cassettes::{CassetteReport, Margin, Standing, Verification};
use cowork_types::views::privacy::{Class, Finding};

impl From<Class> for PrivacyClass {
    fn from(class: Class) -> Self {
        match class {
            Class::Email => Self::Email,
            Class::Currency => Self::Currency,
            Class::Domain => Self::Domain,
            Class::Path => Self::Path,
            Class::MachineInventory => Self::MachineInventory,
            Class::HostInventory => Self::HostInventory,
            Class::Binary => Self::Binary,
            Class::Unscanned => Self::Unscanned,
        }
    }
}

/// `None` stands for every class.
impl From<PrivacyClass> for Option<Class> {
    fn from(class: PrivacyClass) -> Self {
        Some(match class {
            PrivacyClass::Unspecified => return None,
            PrivacyClass::Email => Class::Email,
            PrivacyClass::Currency => Class::Currency,
            PrivacyClass::Domain => Class::Domain,
            PrivacyClass::Path => Class::Path,
            PrivacyClass::MachineInventory => Class::MachineInventory,
            PrivacyClass::HostInventory => Class::HostInventory,
            PrivacyClass::Binary => Class::Binary,
            PrivacyClass::Unscanned => Class::Unscanned,
        })
    }
}

impl From<Verification> for v1::VerifyCassettesResponse {
    fn from(verification: Verification) -> Self {
        let outcome = outcome(verification.standing());
        Self { outcome, cassettes: verification.results.into_iter().map(cassette).collect(), notes: Vec::new() }
    }
}

fn outcome(standing: Standing) -> i32 {
    i32::from(match standing {
        Standing::Clean => v1::Outcome::Passed,
        Standing::Unverified => v1::Outcome::Inconclusive,
        Standing::Failed => v1::Outcome::Failed,
    })
}

fn cassette(report: CassetteReport) -> wire::Cassette {
    let finding = |Finding { place, class, sample }| wire::PrivacyFinding {
        class: PrivacyClass::from(class).into(),
        place,
        sample,
    };
    let margin = |Margin { key, budget, recorded, margin, .. }| wire::Margin {
        key: key.into(),
        budget: budget.as_f64().unwrap_or_default(),
        recorded: recorded.as_f64(),
        margin,
    };
    wire::Cassette {
        outcome: outcome(report.standing()),
        file: report.file,
        privacy_scanned: report.privacy_scanned,
        findings: report.findings.into_iter().map(finding).collect(),
        staleness: report.staleness,
        scenario_drift: report.scenario_drift,
        unverifiable: report.unverifiable,
        version: report.version,
        error: report.error,
        remarks: report.notes,
        margins: report.margins.into_iter().map(margin).collect(),
    }
}
