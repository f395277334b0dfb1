use super::{inference, summarize};
use cowork_types::eval::cases::{Case, Check, CheckResult, Run, Status};
use cowork_types::eval::options::{Certainty, Correction, Options};
use cowork_types::eval::summary::{Label, RowKind, Summary};
use cowork_types::eval::{Arm, End, Manifest};
use cowork_types::result::Outcome;
use serde_json::{Value, from_value};

#[track_caller]
fn assert_close(ours: &[f64], theirs: &Value, about: &Value) {
    let theirs: Vec<f64> = from_value(theirs.clone()).unwrap_or_else(|_| vec![theirs.as_f64().unwrap()]);
    let is_close = ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() <= 1e-7 * b.abs() + 1e-12);
    assert!(is_close && ours.len() == theirs.len(), "{ours:?} and {theirs:?} for {about}");
}

/// `bench/scipy_figures.py` makes the file.
#[test]
fn the_figures_are_those_of_scipy_and_statsmodels() {
    for it in &serde_json::from_str::<Vec<Value>>(include_str!("scipy.json")).unwrap() {
        if let Ok([first, second]) = from_value::<[(u32, u32); 2]>(it["counts"].clone()) {
            let (share, difference) =
                (inference::share(inference::rate(first), first.1.into()), inference::difference(first, second));
            assert_close(&[inference::fisher(first, second)], &it["fisher"], it);
            assert_close(&[share.low, share.high], &it["wilson"], it);
            assert_close(&[difference.low, difference.high], &it["newcombe"], it);
        } else if let Ok([first, second]) = from_value::<[Vec<f64>; 2]>(it["samples"].clone()) {
            assert_close(&[inference::rank_test(&first, &second)], &it["p"], it);
        } else {
            let ps: Vec<f64> = from_value(it["ps"].clone()).unwrap();
            assert_close(&inference::corrected(&ps, Correction::Bh), &it["bh"], it);
            assert_close(&inference::corrected(&ps, Correction::Holm), &it["holm"], it);
        }
    }
}

fn manifest(checks: usize, runs: u32, options: Options) -> Manifest {
    let checks = (0..checks).map(|assertion| Check { weight: 1.0, assertion, ..Check::default() }).collect();
    Manifest {
        options,
        arms: vec![Arm::default(); 2],
        cases: vec![Case { checks, runs, arms: 2, threshold: 1.0, ..Case::default() }],
        end: Some(End { seconds: 0, cost_usd: 0.0, stopped_early: None }),
        ..Manifest::default()
    }
}

/// `passes` is given the arm, the run's number and the check. `None` for the first check loses the run.
fn summary(manifest: &Manifest, mut passes: impl FnMut(usize, u32, usize) -> Option<bool>) -> Summary {
    let case = &manifest.cases[0];
    let slots = (0..2).flat_map(|arm| (1..=case.runs).map(move |number| (arm, number)));
    let runs = Vec::from_iter(slots.map(|(arm, number)| {
        let result = |check| CheckResult { passed: passes(arm, number, check), ..CheckResult::default() };
        let checks = Vec::from_iter((0..case.checks.len()).map(result));
        let status = if checks[0].passed.is_some() { Status::Graded } else { Status::Lost };
        Run { arm, number, status, checks, ..Run::default() }
    }));
    summarize(manifest, &runs)
}

fn comparing(correction: Correction) -> Options {
    Options { arms: vec![String::new(); 2], correction, fail_on: Some(Certainty::Confirmed), ..Options::default() }
}

#[test]
fn equal_arms_are_called_different_no_more_often_than_stated() {
    const EVALS: usize = 400;
    let mut chance = fastrand::Rng::with_seed(1);
    for (correction, stated) in [(Correction::Bh, 0.1), (Correction::Holm, 0.05)] {
        for (checks, runs, rate) in [(1, 20, 0.5), (8, 5, 0.5), (8, 12, 0.8)] {
            let (manifest, mut flagged, mut confirmed) = (manifest(checks, runs, comparing(correction)), 0, 0);
            for _ in 0..EVALS {
                let rows = summary(&manifest, |_, _, _| Some(chance.f64() < rate)).rows;
                let labels = || rows.iter().filter(|row| row.kind == RowKind::Check).map(|row| row.label);
                flagged += labels().filter(|label| *label != Label::NoChange).count();
                confirmed += usize::from(labels().any(|it| [Label::ConfirmedDrop, Label::ConfirmedRise].contains(&it)));
            }
            let rates = [flagged as f64 / (EVALS * checks) as f64, confirmed as f64 / EVALS as f64];
            println!("{correction:?}, {checks} checks, {runs} runs: {rates:?}");
            assert!(flagged > 0 && rates[0] <= 0.05 && rates[1] <= stated, "{rates:?}");
        }
    }
    let differing = (0..2000).filter(|_| {
        let [first, second] = [(); 2].map(|()| Vec::from_iter((0..5).map(|_| chance.f64())));
        inference::rank_test(&first, &second) <= 0.05
    });
    assert!((1..=100).contains(&differing.count()));
}

#[test]
fn a_label_says_how_much_the_runs_can_tell() {
    let label = |checks, runs, passes: &dyn Fn(usize, u32) -> Option<bool>| {
        let manifest = manifest(checks, runs, comparing(Correction::Bh));
        let summary =
            summary(&manifest, |arm, number, check| if check == 0 { passes(arm, number) } else { Some(true) });
        (summary.rows[0].label, summary.outcome)
    };
    let breaks = |arm, _| Some(arm == 0);
    assert_eq!(label(1, 5, &breaks), (Label::ConfirmedDrop, Outcome::Failed));
    assert_eq!(label(13, 5, &breaks), (Label::PossibleDrop, Outcome::Passed));
    assert_eq!(label(1, 3, &breaks), (Label::Underpowered, Outcome::Passed));
    assert_eq!(label(1, 5, &|arm, _| Some(arm == 1)), (Label::ConfirmedRise, Outcome::Passed));
    assert_eq!(label(1, 5, &|arm, number| Some(arm == 0 || number > 1)), (Label::NoChange, Outcome::Passed));
    assert_eq!(label(1, 5, &|_, number| (number > 2).then_some(true)), (Label::Insufficient, Outcome::Inconclusive));
}

#[test]
fn a_lost_run_keeps_a_case_from_passing_and_is_left_out_of_a_query() {
    let mut manifest = manifest(1, 3, Options::default());
    let outcome = |manifest: &Manifest, passes: [Option<bool>; 3]| {
        summary(manifest, |_, number, _| passes[number as usize - 1]).outcome
    };
    assert_eq!(outcome(&manifest, [Some(true); 3]), Outcome::Passed);
    assert_eq!(outcome(&manifest, [Some(true), None, Some(true)]), Outcome::Inconclusive);
    for (should_trigger, at_one_half) in [(true, Outcome::Passed), (false, Outcome::Failed)] {
        (manifest.cases[0].should_trigger, manifest.cases[0].threshold) = (Some(should_trigger), 0.5);
        assert_eq!(outcome(&manifest, [Some(true), None, Some(false)]), at_one_half);
        assert_eq!(outcome(&manifest, [None; 3]), Outcome::Inconclusive);
    }
}
