//! The API server's errors, worded so that they never repeat a secret.

use std::fmt;

use kube::client::AuthError;
use kube::core::Status;

/// Servers and webhooks sometimes quote a whole object.
const MESSAGE_BYTES_MAX: usize = 2000;

/// The API server answered, and said no.
#[derive(Debug)]
pub(crate) struct Refusal {
    code: u16,
    message: String,
}

impl Refusal {
    /// `secret` says that the request carried a Secret, any part of which the server may quote.
    pub(super) fn new(status: &Status, secret: bool) -> Self {
        let mut message = if secret { without_values(status) } else { status.message.clone() };
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
        Self { code: status.code, message }
    }

    /// The HTTP status behind `error`, if it is a refusal.
    pub(crate) fn code(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            401 => write!(f, "the cluster does not accept the credentials ({})", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Refusal {}

/// Keeps only the forms of message that are known to hold no value.
fn without_values(status: &Status) -> String {
    let message = &status.message;
    let about_access = message.contains(" is forbidden: User ") && message.contains(" cannot ");
    if status.code == 401 || about_access || status.is_not_found() || status.is_conflict() {
        return message.clone();
    }
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let fields: Vec<_> =
        causes.map(|cause| format!("{} ({})", cause.field, cause.reason)).collect();
    let mistyped = message.strip_prefix("failed to create typed patch object");
    let mistyped = mistyped.and_then(|rest| rest.split_once("): ")?.1.split_once(", got "));
    let what = match mistyped {
        Some((field, _)) => field.to_owned(),
        None if message.contains("illegal base64") => "a value under data is not base64".into(),
        None if fields.is_empty() => format!("status {} {}", status.code, status.reason),
        None => fields.join(", "),
    };
    format!("{what}; the server's own words are withheld, as they may quote the Secret")
}

/// Words an error of a read, or of the connection.
pub(crate) fn explain(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return Refusal::new(status, false).to_string();
    }
    let mut cause: &(dyn std::error::Error + 'static) = error;
    loop {
        // The library's wording of these has the command's environment and output: credentials.
        match cause.downcast_ref() {
            Some(AuthError::AuthExecRun { out, .. }) => {
                let said = String::from_utf8_lossy(&out.stderr);
                return format!("the credential plugin failed ({}): {}", out.status, said.trim());
            }
            Some(AuthError::AuthExecParse(_)) => {
                return "the credential plugin did not print an ExecCredential".into();
            }
            Some(AuthError::AuthExecStart(error)) => {
                return format!("cannot start the kubeconfig's credential plugin: {error}");
            }
            _ => {}
        }
        match cause.source() {
            Some(source) => cause = source,
            None => return cause.to_string(),
        }
    }
}

/// Whether the same call may well succeed in a moment.
pub(super) fn is_passing(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 502 || status.message.contains("etcdserver:"),
        kube::Error::HyperError(_) | kube::Error::Service(_) => true,
        _ => false,
    }
}
