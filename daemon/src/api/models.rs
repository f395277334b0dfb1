//! The `Models` service.

use super::{Api, failure, settings_of, stopping};
use crate::model;
use cowork_proto::v1;
use cowork_types::scrub::Scrubber;
use tonic::{Request, Response, Status};

#[tonic::async_trait]
impl v1::models_server::Models for Api {
    async fn complete(&self, request: Request<v1::CompleteRequest>) -> Result<Response<v1::CompleteResponse>, Status> {
        let v1::CompleteRequest { caller, model, prompt } = request.into_inner();
        let (settings, work) = (settings_of(caller)?, self.0.workload.admit().ok_or_else(stopping)?);
        let said = work
            .cancel
            .run_until_cancelled(model::ask(self.0.sandboxes(), &settings, &model, &prompt))
            .await
            .ok_or_else(stopping)?;
        Ok(Response::new(said.map_err(|error| failure(Scrubber::new(&settings).error(error)))?))
    }
}
