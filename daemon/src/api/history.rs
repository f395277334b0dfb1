//! The `History` service.

use super::streams::Events;
use super::unary::{Reply, for_caller};
use super::{Api, failure, settings_of};
use crate::blocking;
use crate::history::Listing;
use cowork_proto::v1;
use cowork_proto::v1::get_stats_request::GroupBy;
use cowork_types::{Error, Result, pattern};
use tonic::{Request, Response, Status};

const SHORTEST_HASH: usize = 6;

fn check(query: &v1::GetStatsRequest) -> Result<()> {
    let date = pattern!(concat!(
        r"^[0-9]{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12][0-9]|3[01])",
        r"(T([01][0-9]|2[0-3])(:[0-5][0-9](:[0-5][0-9](\.[0-9]{1,3})?)?)?Z?)?)?)?$"
    ));
    if let Some(since) = query.since.as_ref().filter(|since| !date.is_match(since)) {
        return Err(Error::usage(format!("{since:?} is no date to start from"))
            .hint("Write it in UTC, as 2026-08, 2026-08-31 or 2026-08-31T14:00."));
    } else if query.skill_hash.as_ref().is_some_and(|hash| hash.chars().count() < SHORTEST_HASH) {
        return Err(Error::usage(format!("a skill hash needs at least {SHORTEST_HASH} characters")));
    } else if GroupBy::try_from(query.group_by).is_err() {
        return Err(Error::usage("this daemon does not know that `group_by`"));
    }
    Ok(())
}

impl Api {
    fn stats(&self, mut query: v1::GetStatsRequest) -> Result<(v1::GetStatsResponse, Option<Listing>), Status> {
        let settings = settings_of(query.caller.take())?;
        check(&query).map_err(failure)?;
        // As text, `14:00Z` would sort after `14:00:30Z`.
        query.since = query.since.map(|since| since.trim_end_matches('Z').into());
        Ok(blocking(|| self.0.index.stats(&settings, &query)).map_err(failure)?)
    }
}

#[tonic::async_trait]
impl v1::history_server::History for Api {
    type StreamStatsStream = Events<v1::GetStatsResponse>;

    async fn get_stats(&self, request: Request<v1::GetStatsRequest>) -> Reply<v1::GetStatsResponse> {
        let (mut stats, listing) = self.stats(request.into_inner())?;
        blocking(|| listing.into_iter().flatten().try_for_each(|page| page.map(|runs| stats.runs.extend(runs))))
            .map_err(failure)?;
        Ok(Response::new(stats))
    }

    async fn stream_stats(&self, request: Request<v1::GetStatsRequest>) -> Reply<Self::StreamStatsStream> {
        let (stats, mut listing) = self.stats(request.into_inner())?;
        let pages = std::iter::from_fn(move || blocking(|| listing.as_mut()?.next()));
        let parts = pages.map(|page| Ok(v1::GetStatsResponse { runs: page.map_err(failure)?, ..Default::default() }));
        Ok(Response::new(Box::pin(futures_util::stream::iter(std::iter::once(Ok(stats)).chain(parts)))))
    }

    async fn list_past_runs(&self, request: Request<v1::ListPastRunsRequest>) -> Reply<v1::ListPastRunsResponse> {
        let mut query = request.into_inner();
        for_caller(query.caller.take(), |settings| self.0.index.past_runs(settings, &query))
    }

    async fn reindex(&self, request: Request<v1::ReindexRequest>) -> Reply<v1::ReindexResponse> {
        for_caller(request.into_inner().caller, |settings| self.0.index.reindex(&settings.runs_root()?))
    }
}
