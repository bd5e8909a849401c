//! The one shape that failures have: a status code and `{"error": "..."}`.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use penstock_actors::SubmitError;
use penstock_engine::Refusal;
use serde::de::DeserializeOwned;

use crate::views::Failure;

pub(crate) type Reply<T> = Result<Json<T>, ApiError>;

pub(crate) struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(Failure { error: self.message })).into_response()
    }
}

impl From<SubmitError> for ApiError {
    fn from(error: SubmitError) -> Self {
        let status = match &error {
            SubmitError::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            SubmitError::Refused(Refusal::UnknownApplication) => StatusCode::NOT_FOUND,
            SubmitError::Refused(Refusal::NotAuthorized { .. }) => StatusCode::FORBIDDEN,
            SubmitError::Refused(Refusal::Panicked(_)) => StatusCode::INTERNAL_SERVER_ERROR,
            SubmitError::Refused(_) => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

impl From<penstock_store::Error> for ApiError {
    fn from(error: penstock_store::Error) -> Self {
        match error {
            penstock_store::Error::PastTheEnd { .. } => Self::not_found(error),
            _ => Self::internal(error),
        }
    }
}

/// A JSON body that may be left out, whatever content type it claims.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned + Default, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes = (Bytes::from_request(request, state).await)
            .map_err(|refusal| ApiError::new(refusal.status(), refusal.body_text()))?;
        if bytes.is_empty() {
            return Ok(Self(T::default()));
        }
        let malformed = |error| ApiError::bad_request(format!("the body is not valid: {error}"));
        serde_json::from_slice(&bytes).map(Self).map_err(malformed)
    }
}

/// A query string.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = Query::try_from_uri(&parts.uri);
        query
            .map(|Query(params)| Self(params))
            .map_err(|error| ApiError::bad_request(error.body_text()))
    }
}
