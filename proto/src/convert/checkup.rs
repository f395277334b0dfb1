use crate::v1;
use crate::v1::diagnosis::Status;
use crate::v1::manage_vm_request::Action;
use cowork_types::views::checkup::{Boundary, Diagnosis, Health, Probe, Tiers, Vm, VmBaseline, VmImage, VmOutcome};

impl From<v1::Diagnosis> for Diagnosis {
    fn from(check: v1::Diagnosis) -> Self {
        let status = match check.status() {
            Status::Ok => Health::Ok,
            Status::Warn => Health::Warn,
            Status::Skip => Health::Skip,
            Status::Fail | Status::Unspecified => Health::Fail,
        };
        let v1::Diagnosis { id, title, detail, remedy, required, .. } = check;
        Self { id, title, status, detail, remedy, required }
    }
}

impl From<v1::CheckBoundaryResponse> for Boundary {
    fn from(v1::CheckBoundaryResponse { sandbox, results }: v1::CheckBoundaryResponse) -> Self {
        let pass = !results.is_empty() && results.iter().all(|probe| probe.pass);
        let probe = |v1::ProbeResult { check, expectation, pass, detail }| Probe { check, expectation, pass, detail };
        Self { pass, sandbox, results: results.into_iter().map(probe).collect() }
    }
}

impl v1::ManageVmResponse {
    /// `action` and `baseline` are the request's.
    pub fn into_view(self, action: Action, baseline: VmBaseline, tiers: &'static [&'static str]) -> Vm {
        let (subcommand, outcome) = match action {
            Action::Init => ("init", VmOutcome::Status(self.status)),
            Action::Unspecified => ("status", VmOutcome::Status(self.status)),
            Action::Delete => ("delete", VmOutcome::Deleted(true)),
            Action::Prune => ("prune", VmOutcome::Pruned(self.pruned)),
        };
        let is_absent = matches!(&outcome, VmOutcome::Status(status) if status == "Absent");
        Vm {
            subcommand,
            instance: self.instance,
            fidelity: Tiers { tiers, default: Default::default() },
            image: VmImage {
                guest_os: "linux",
                guest_arch: self.architecture,
                base_image: baseline.base_image.clone(),
            },
            baseline,
            warnings: Vec::from_iter(is_absent.then_some("there is no machine yet; run `cowork vm init`")),
            outcome,
        }
    }
}
