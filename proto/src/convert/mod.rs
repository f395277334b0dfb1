//! Between the API's messages and the types of `cowork-types`.

mod errors;
mod jobs;
mod results;
