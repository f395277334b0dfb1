//! Intervals, tests and corrections. `tests.rs` holds them to SciPy's figures.

use cowork_types::eval::options::Correction;
use cowork_types::eval::summary::Estimate;
use statrs::distribution::{Binomial, ContinuousCDF, Discrete, Hypergeometric, Normal};
use statrs::stats_tests::Alternative;
use statrs::stats_tests::mannwhitneyu::{MannWhitneyUMethod, mannwhitneyu};

/// How many runs passed, of how many.
pub type Count = (u32, u32);

fn z() -> f64 {
    Normal::standard().inverse_cdf(0.975)
}

/// Wilson's interval. For a mean of scores between 0 and 1 it errs on the wide side.
pub fn share(value: f64, size: f64) -> Estimate {
    let z2 = z().powi(2);
    let centre = (value + z2 / (2.0 * size)) / (1.0 + z2 / size);
    let half = z() * (value * (1.0 - value) / size + z2 / (4.0 * size * size)).sqrt() / (1.0 + z2 / size);
    Estimate { value, low: (centre - half).clamp(0.0, value), high: (centre + half).clamp(value, 1.0) }
}

pub fn rate((passes, runs): Count) -> f64 {
    f64::from(passes) / f64::from(runs)
}

/// The second rate less the first, with Newcombe's interval.
pub fn difference(first: Count, second: Count) -> Estimate {
    let [a, b] = [first, second].map(|count| share(rate(count), count.1.into()));
    let value = b.value - a.value;
    Estimate {
        value,
        low: value - (b.value - b.low).hypot(a.high - a.value),
        high: value + (b.high - b.value).hypot(a.value - a.low),
    }
}

/// Fisher's exact test, two-sided: the chance of all tables with these margins that are no likelier than this one.
pub fn fisher(first: Count, second: Count) -> f64 {
    let [passes, runs] = [first.0 + second.0, first.1 + second.1].map(u64::from);
    let Ok(tables) = Hypergeometric::new(runs, passes, first.1.into()) else { return 1.0 };
    let chance = |count: u64| tables.ln_pmf(count).exp();
    // Equal chances differ by rounding.
    let observed = chance(first.0.into()) * (1.0 + 1e-7);
    let possible = passes.saturating_sub(second.1.into())..=passes.min(first.1.into());
    possible.map(chance).filter(|other| *other <= observed).sum::<f64>().min(1.0)
}

/// The lowest p that arms of these sizes can give.
pub fn lowest_p(first: u32, second: u32) -> f64 {
    fisher((first, first), (0, second))
}

/// The smallest change from the first arm's rate that a second of `runs` could show.
pub fn detectable(first: Count, runs: u32, alpha: f64) -> Option<f64> {
    let flagged = (0..=runs).filter(|passes| fisher(first, (*passes, runs)) <= alpha);
    flagged.map(|passes| (rate((passes, runs)) - rate(first)).abs()).reduce(f64::min)
}

/// The chance that a change of `effect` is flagged. It lies around a rate of one half, where it is hardest to see.
pub fn power(runs: u32, effect: f64, alpha: f64) -> f64 {
    let [first, second] = [0.5 + effect / 2.0, 0.5 - effect / 2.0].map(|rate| {
        let arm = Binomial::new(rate, runs.into()).ok();
        let chances = (0..=runs).filter_map(|passes| Some((passes, arm.as_ref()?.pmf(passes.into()))));
        Vec::from_iter(chances.filter(|(_, chance)| *chance > 1e-6))
    });
    let pairs = first.iter().flat_map(|a| second.iter().map(move |b| (a, b)));
    pairs.filter(|(a, b)| fisher((a.0, runs), (b.0, runs)) <= alpha).map(|(a, b)| a.1 * b.1).sum()
}

/// Mann and Whitney's test, two-sided, by the normal approximation: statrs 0.19 gets the exact p wrong for arms of one size.
pub fn rank_test(first: &[f64], second: &[f64]) -> f64 {
    let varies = first.iter().chain(second).any(|value| Some(value) != first.first());
    match mannwhitneyu(first, second, MannWhitneyUMethod::AsymptoticInclContinuityCorrection, Alternative::TwoSided) {
        Ok((_, p)) if varies => p,
        _ => 1.0,
    }
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

pub fn median(values: &[f64]) -> Option<f64> {
    let values = sorted(values.into());
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Hodges and Lehmann's shift: the median of all differences of a second value and a first, with the rank test's interval.
pub fn shift(first: &[f64], second: &[f64]) -> Option<Estimate> {
    let all = sorted(second.iter().flat_map(|b| first.iter().map(move |a| b - a)).collect());
    let (value, pairs, runs) = (median(&all)?, all.len() as f64, (first.len() + second.len()) as f64);
    let outside = (pairs / 2.0 - z() * (pairs * (runs + 1.0) / 12.0).sqrt() - 0.5).max(0.0) as usize;
    Some(Estimate { value, low: all[outside], high: all[all.len() - 1 - outside] })
}

/// Each p as it stands once the number of tests is allowed for.
pub fn corrected(ps: &[f64], correction: Correction) -> Vec<f64> {
    let (mut order, mut all, count) = (Vec::from_iter(0..ps.len()), ps.to_vec(), ps.len() as f64);
    order.sort_by(|a, b| ps[*a].total_cmp(&ps[*b]));
    let ranked = order.into_iter().enumerate().map(|(rank, at)| (rank as f64, at));
    match correction {
        Correction::Holm => ranked.fold(0.0, |most: f64, (rank, at)| {
            all[at] = most.max(ps[at] * (count - rank)).min(1.0);
            all[at]
        }),
        Correction::Bh => ranked.rev().fold(1.0, |least: f64, (rank, at)| {
            all[at] = least.min(ps[at] * count / (rank + 1.0));
            all[at]
        }),
    };
    all
}
