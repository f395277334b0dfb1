//! Between the API's messages and the types of `cowork-types`.

mod cassettes;
mod checkup;
mod daemon;
mod diff;
mod errors;
mod evals;
mod inspect;
mod jobs;
mod lint;
mod progress;
mod results;
mod stats;
mod trace;
