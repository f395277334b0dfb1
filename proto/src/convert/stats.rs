use crate::v1;
use crate::v1::get_stats_request::GroupBy;
use cowork_types::views::stats::{Figure, Group, GroupKey, Metric, PastRun, Spread, Stats};

impl v1::GetStatsResponse {
    /// `group_by` is the request's.
    pub fn into_view(self, group_by: GroupBy) -> Stats {
        let groups = self.groups.into_iter().map(|wire| group(wire, group_by)).collect();
        Stats { groups, ungrouped_runs: self.ungrouped_runs }
    }
}

fn group(group: v1::StatsGroup, group_by: GroupBy) -> Group {
    let spreads = [
        (Metric::Cost, group.cost_usd),
        (Metric::Tokens, group.tokens),
        (Metric::Duration, group.duration_ms),
        (Metric::Turns, group.turns),
        (Metric::CacheTokens, group.cache_read_tokens),
        (Metric::ModelCost, group.model_cost_usd),
    ];
    let spread = |(metric, wire): (_, Option<v1::stats_group::Spread>)| {
        wire.map(|it| (metric, Spread { p50: it.p50, p95: it.p95 }))
    };
    Group {
        scenario: group.scenario,
        key: match group_by {
            GroupBy::Unspecified => None,
            GroupBy::SkillHash => group.key.map(GroupKey::SkillHash),
            GroupBy::Label => group.key.map(GroupKey::RunLabel),
            GroupBy::Tier => group.key.map(GroupKey::Fidelity),
        },
        model_source: group.model_source,
        runs: group.runs,
        passes: group.passes,
        pass_rate: Figure(group.passes as f64 / group.runs.max(1) as f64),
        mishaps: group.mishaps.into_iter().collect(),
        distinct_skill_hashes: group.distinct_skill_hashes,
        distinct_tiers: group.tiers.len(),
        tiers: group.tiers,
        total_usd: group.total_usd.map(Figure),
        unpriced_runs: group.unpriced_runs,
        last_green_ts: group.last_green,
        pruned_runs: group.pruned_runs,
        spreads: spreads.into_iter().filter_map(spread).collect(),
    }
}

impl From<v1::PastRun> for PastRun {
    fn from(run: v1::PastRun) -> Self {
        Self {
            ts: run.ts,
            scenario: run.scenario,
            run_id: run.run_id,
            command: run.command,
            pass: run.pass,
            result: run.result,
            mishap: run.mishap,
            skill_hash: run.skill_hash,
            run_label: run.label,
            fidelity: run.tier,
            model_source: run.model_source,
            turn: run.turn,
            critique_role: run.critique_role,
            cost_usd: run.cost_usd.map(Figure),
            duration_ms: run.duration_ms.map(Figure),
            out_dir: run.run_dir,
            pruned: run.pruned,
            project: run.project,
        }
    }
}
