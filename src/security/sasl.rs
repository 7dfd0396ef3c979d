//! The single messages of PLAIN (RFC 4616) and OAUTHBEARER (RFC 7628).

pub fn plain_message(user: &str, password: &str) -> String {
    format!("\0{user}\0{password}")
}

/// The user and the password.
pub fn parse_plain(message: &str) -> Result<(&str, &str), &'static str> {
    match Vec::from_iter(message.splitn(4, '\0'))[..] {
        [_, "", _] | [_, _, ""] => Err("the PLAIN message lacks a user or a password"),
        [acting_as, user, password] if acting_as.is_empty() || acting_as == user => Ok((user, password)),
        [_, _, _] => Err("a user may not act as another"),
        _ => Err("the PLAIN message is malformed"),
    }
}

pub fn bearer_message(token: &str) -> String {
    format!("n,,\x01auth=Bearer {token}\x01\x01")
}

/// Whom the client says it acts as, if anyone, and its token. Extensions are passed over.
pub fn parse_bearer(message: &str) -> Result<(Option<&str>, &str), &'static str> {
    let parse = || {
        let (header, pairs) = message.strip_suffix('\x01')?.split_once('\x01')?;
        let acting_as = header.strip_prefix("n,")?.strip_suffix(',')?;
        let (scheme, token) =
            pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| (acting_as.strip_prefix("a="), token.trim()))
    };
    parse().ok_or("the OAUTHBEARER message is malformed")
}
