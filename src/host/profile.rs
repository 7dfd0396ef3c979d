//! The profiles in `tuning/`, which are plain sysctl.d files.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Profile {
    Balanced,
    Latency,
    Throughput,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Balanced => "balanced",
            Self::Latency => "latency",
            Self::Throughput => "throughput",
        }
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::Balanced => include_str!("../../tuning/balanced.conf"),
            Self::Latency => include_str!("../../tuning/latency.conf"),
            Self::Throughput => include_str!("../../tuning/throughput.conf"),
        }
    }

    /// The file's first line.
    pub fn purpose(self) -> &'static str {
        self.text().lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    pub(super) fn settings(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        statements(self.text()).filter_map(assignment)
    }
}

/// The lines of a sysctl.d file that are neither blank nor comments.
pub(super) fn statements(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
}

pub(super) fn assignment(statement: &str) -> Option<(&str, &str)> {
    statement.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
}
