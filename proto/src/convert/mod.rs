//! Between the API's messages and the types of `cowork-types`.

mod cassettes;
mod checkup;
mod daemon;
mod diff;
mod errors;
mod jobs;
mod results;
mod inspect;
mod lint;
mod progress;
mod stats;
mod trace;
