//! The addresses that an ACL applies to.

use std::net::IpAddr;
use std::str::FromStr;

/// One address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    base: IpAddr,
    free_bits: u32,
}

impl Network {
    pub fn contains(self, address: IpAddr) -> bool {
        let differing = match (self.base, address.to_canonical()) {
            (IpAddr::V4(base), IpAddr::V4(address)) => u128::from(base.to_bits() ^ address.to_bits()),
            (IpAddr::V6(base), IpAddr::V6(address)) => base.to_bits() ^ address.to_bits(),
            _ => return false,
        };
        differing.unbounded_shr(self.free_bits) == 0
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let Some((base, fixed)) = text.split_once('/') else {
                return Some(Self { base: text.parse::<IpAddr>().ok()?.to_canonical(), free_bits: 0 });
            };
            // A range of IPv4 addresses in IPv6's clothes would match nobody.
            let base = base.parse::<IpAddr>().ok().filter(|base| base.to_canonical() == *base)?;
            let width: u32 = if base.is_ipv4() { 32 } else { 128 };
            Some(Self { base, free_bits: width.checked_sub(fixed.parse().ok()?)? })
        };
        parse().ok_or_else(|| format!("{text:?} is neither an IP address nor a range such as 10.0.0.0/8"))
    }
}
