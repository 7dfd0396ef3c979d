//! The rules of TLS, logins, access control and quotas. They take the time as an argument and touch no socket.

mod acl_wire;
mod certificates;
mod filter;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod jwt;
mod network;
mod pem;
mod principal;
mod quota;
mod rights;
pub mod sasl;
pub mod scram;
#[cfg(test)]
mod tests;
pub mod tls;
mod users;

pub use acl_wire::AclFields;
pub use certificates::{Renewed, Stores};
pub use filter::{AclFilter, PatternFilter};
pub use jwt::{Claims, Keys, Token};
pub use network::Network;
pub use principal::Mapping;
pub use quota::{Bucket, Meter, Meters};
pub use rights::{CLUSTER_NAME, GrantCache, Rights};
pub use users::{Account, Directory, Origin};

/// The principal of a connection that has shown neither a login nor a certificate.
pub const ANONYMOUS: &str = "User:ANONYMOUS";

pub fn principal_of(user: &str) -> String {
    format!("User:{user}")
}

pub fn random<const N: usize>() -> [u8; N] {
    let source = ring::rand::SystemRandom::new();
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&source, &mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// Compares secrets in a time that says nothing of where they differ.
pub fn same_secret(one: &[u8], other: &[u8]) -> bool {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &[]);
    ring::hmac::verify(&key, one, ring::hmac::sign(&key, other).as_ref()).is_ok()
}
