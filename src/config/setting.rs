//! What one row of the table holds, and how its type reads a value.

/// The longest value that a setting takes.
pub(super) const MAX_VALUE_BYTES: usize = 32_767;

/// Text that holds this may be a private key, so no message shows it.
pub(super) const PEM_BEGIN: &str = "-----BEGIN";

/// A setting's type, numbered as DescribeConfigs sends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ValueType {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Password = 9,
}

/// A type with its range.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Bool,
    /// A switch for the named feature, which is not built: only `false` passes.
    Unbuilt(&'static str),
    Whole(ValueType, i64, i64),
    GzipLevel,
    Ratio,
    Text,
    OneOf(&'static [&'static str]),
    /// Like `OneOf`, in upper or lower case.
    AnyCaseOf(&'static [&'static str]),
    List,
    ListOf(&'static [&'static str]),
    /// `*`, or a list of `PARTITION:NODE`.
    Replicas,
    /// A list of `ADDRESS:COUNT`.
    AddressCounts,
    /// Text of any number of lines.
    Password,
}

impl Kind {
    pub fn value_type(self) -> ValueType {
        match self {
            Self::Bool | Self::Unbuilt(_) => ValueType::Boolean,
            Self::Whole(width, ..) => width,
            Self::GzipLevel => ValueType::Int,
            Self::Ratio => ValueType::Double,
            Self::Password => ValueType::Password,
            Self::Text | Self::AddressCounts | Self::OneOf(_) | Self::AnyCaseOf(_) => ValueType::String,
            Self::List | Self::ListOf(_) | Self::Replicas => ValueType::List,
        }
    }

    /// The value in its one standard spelling, if it is in range.
    pub fn parse(self, text: &str) -> Option<String> {
        let text = text.trim();
        let list = |valid: &dyn Fn(&str) -> bool| items(text).all(valid).then(|| join_distinct(text));
        match self {
            Self::Bool => Self::AnyCaseOf(&["true", "false"]).parse(text),
            Self::Unbuilt(_) => Self::AnyCaseOf(&["false"]).parse(text),
            Self::Whole(_, min, max) => {
                text.parse::<i64>().ok().filter(|n| (min..=max).contains(n)).map(|n| n.to_string())
            }
            Self::GzipLevel => Self::Whole(ValueType::Int, -1, 9).parse(text).filter(|level| level != "0"),
            Self::Ratio => {
                text.parse::<f64>().ok().filter(|x| (0.0..=1.0).contains(x)).map(|x| format!("{x:?}"))
            }
            Self::Text => (!text.contains(char::is_control)).then(|| text.to_owned()),
            Self::OneOf(choices) => choices.contains(&text).then(|| text.to_owned()),
            Self::AnyCaseOf(choices) => choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(text))
                .map(|&choice| choice.to_owned()),
            Self::List => list(&|item| !item.contains(char::is_control)),
            Self::ListOf(choices) => list(&|item| choices.contains(&item)),
            Self::AddressCounts => list(&|item| address_count(item).is_some()),
            Self::Password => Some(text.to_owned()),
            Self::Replicas => list(&|item| text == "*" || is_replica(item)),
        }
    }

    /// The range in words, to follow "must be".
    pub fn range(self) -> String {
        match self {
            Self::Bool => "true or false".into(),
            Self::Unbuilt(feature) => format!("false ({feature} is not built)"),
            Self::Whole(_, i64::MIN, i64::MAX) => "a whole number".into(),
            Self::Whole(_, min, i64::MAX) => format!("a whole number from {min}"),
            Self::Whole(_, min, max) => format!("a whole number from {min} to {max}"),
            Self::GzipLevel => "a whole number from 1 to 9, or -1".into(),
            Self::Ratio => "a number from 0 to 1".into(),
            Self::Text => "one line of text".into(),
            Self::OneOf(choices) | Self::AnyCaseOf(choices) => format!("one of {}", choices.join(", ")),
            Self::List => "a list with commas".into(),
            Self::ListOf(choices) => format!("a list of any of {}", choices.join(", ")),
            Self::AddressCounts => "a list of IP:COUNT".into(),
            Self::Password => "a secret".into(),
            Self::Replicas => "a list of PARTITION:NODE, or *".into(),
        }
    }
}

/// The items of a list value.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn join_distinct(list: &str) -> String {
    Vec::from_iter(items(list).collect::<indexmap::IndexSet<_>>()).join(",")
}

pub(super) fn address_count(item: &str) -> Option<(std::net::IpAddr, usize)> {
    let (address, count) = item.rsplit_once(':')?;
    Some((address.trim_matches(['[', ']']).parse().ok()?, count.parse().ok()?))
}

fn is_replica(item: &str) -> bool {
    item.split_once(':')
        .is_some_and(|(partition, node)| [partition, node].iter().all(|n| n.parse::<u32>().is_ok()))
}

/// Another broker name for a setting. One of its units is `scale` of the setting's own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alias {
    pub name: &'static str,
    pub scale: i64,
}

/// One setting, with a name on the broker, on a topic, or on both.
#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    pub broker: Option<&'static str>,
    pub topic: Option<&'static str>,
    /// Read, in order, when the broker name is not set.
    pub aliases: &'static [Alias],
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub text: &'static str,
    /// The broker name can change while the node runs. A topic name always can.
    pub dynamic: bool,
    /// Stored and read back, with no effect.
    pub inert: bool,
    /// Listed by DescribeConfigs only once it is set.
    pub hidden: bool,
    /// Its value is never shown.
    pub sensitive: bool,
}

impl Setting {
    pub const fn new(broker: Option<&'static str>, topic: Option<&'static str>, kind: Kind) -> Self {
        Self {
            broker,
            topic,
            aliases: &[],
            kind,
            default: None,
            text: "",
            dynamic: topic.is_some(),
            inert: false,
            hidden: false,
            sensitive: false,
        }
    }

    pub const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub const fn aliases(self, aliases: &'static [Alias]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn dynamic(self) -> Self {
        Self { dynamic: true, ..self }
    }

    pub const fn inert(self) -> Self {
        Self { inert: true, ..self }
    }

    pub const fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// The broker name, then its aliases.
    pub fn broker_names(&self) -> impl Iterator<Item = Alias> + use<> {
        self.broker.map(|name| Alias { name, scale: 1 }).into_iter().chain(self.aliases.iter().copied())
    }

    /// The standard spelling of `value`, or what is wrong with it. `name` is the name that the user wrote.
    pub fn parse(&self, name: &str, value: &str) -> Result<String, String> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(format!("{name} must be at most {MAX_VALUE_BYTES} bytes long"));
        }
        self.kind.parse(value).ok_or_else(|| {
            let given =
                if self.sensitive { String::new() } else { format!(", not {}", quoted(value.trim())) };
            format!("{name} must be {}{given}", self.kind.range())
        })
    }
}

/// A user's text, escaped and cut to a length that suits a message.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        _ if text.contains(PEM_BEGIN) => "PEM text".into(),
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
