//! Who is asking. A command's author comes from the token, never from the request.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use crate::error::ApiError;

#[derive(Clone)]
pub(crate) struct User(pub(crate) String);

pub(crate) async fn require(
    State(admin_token): State<Arc<str>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token = header.and_then(|header| header.split_once(' '));
    let token = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    if !token.is_some_and(|(_, token)| token.trim().as_bytes().ct_eq(admin_token.as_bytes()).into())
    {
        let advice = "this needs a valid bearer token; the admin's is in the data directory's \
                      admin-token file";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, advice));
    }
    request.extensions_mut().insert(User("admin".to_owned()));
    Ok(next.run(request).await)
}
