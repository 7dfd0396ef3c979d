//! What this node sees of the others.
//!
//! Silence is counted in this node's own beats, never read from a clock. So a node that was itself stalled has missed
//! one beat at most, and blames nobody.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::messages::{Letter, Regard, Report, Response, Role, Status};
use super::{Membership, Voter};
use crate::config::Address;
use crate::peer::{self, Hello};
use crate::types::NodeId;

pub const BEAT: Duration = Duration::from_millis(150);
const SILENT_BEATS: u32 = 10;

/// Shorter than the silence for which a node is fenced. It goes by the clock, since this node's own stall must count.
const LATELY: Duration = Duration::from_secs(1);

pub type Caller = peer::Caller<Letter, Response>;

#[derive(Default)]
pub struct Sight {
    /// Who last answered, and where.
    pub other: Option<(Address, Hello)>,
    pub caller: Option<Arc<Caller>>,
    pub regard: Regard,
    /// Where the node has said that it is, since this one started.
    pub announced: Option<Address>,
    pub redial: Arc<Notify>,
    /// Why the last dial failed.
    pub trouble: Option<io::Error>,
    report: Option<Report>,
    /// When the last beat that it answered was sent.
    asked: Option<Instant>,
    failed_dials: u32,
    /// Beats since an answer, and since one that said that the node hears this one too.
    unheard: u32,
    unheeded: u32,
}

impl Sight {
    /// The second dial, which follows at once, tells a node that is gone from a connection that broke.
    fn is_down(&self) -> bool {
        self.failed_dials > 1
    }

    pub fn is_lost(&self) -> bool {
        self.is_down() || self.unheard >= SILENT_BEATS
    }

    /// Whether the node is lost, or cannot reach this one.
    pub fn is_estranged(&self) -> bool {
        self.is_lost() || self.unheeded >= SILENT_BEATS
    }

    pub fn status(&self) -> Option<&Status> {
        self.report.as_ref().map(|report| &report.1).filter(|_| !self.is_lost())
    }

    pub fn recent_status(&self) -> Option<&Status> {
        self.status().filter(|_| self.asked.is_some_and(|asked| asked.elapsed() < LATELY))
    }

    pub fn hello(&self) -> Option<&Hello> {
        self.other.as_ref().map(|(_, hello)| hello)
    }

    /// A refusal in the handshake, which only an operator can cure.
    pub fn refusal(&self) -> Option<&io::Error> {
        self.trouble.as_ref().filter(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    /// Returns whether the node has just gone silent or deaf.
    pub fn count_beat(&mut self) -> bool {
        self.unheard = self.unheard.saturating_add(1);
        self.unheeded = self.unheeded.saturating_add(1);
        self.unheard == SILENT_BEATS || self.unheeded == SILENT_BEATS
    }

    /// Returns whether it is worth dialling again at once.
    pub fn note_failed_dial(&mut self, error: io::Error) -> bool {
        // A timeout may be this node's own stall, so it is left to the count of beats.
        if error.kind() != ErrorKind::TimedOut {
            self.failed_dials = self.failed_dials.saturating_add(1);
        }
        self.trouble = Some(error);
        !self.is_down()
    }

    pub fn note_connected(&mut self, address: Address, hello: Hello, caller: Arc<Caller>) {
        if self.hello().is_none_or(|earlier| earlier.run != hello.run) {
            self.unheeded = 0;
            self.report = None;
        } else if self.is_lost() {
            self.report = None;
        }
        (self.other, self.caller, self.trouble) = (Some((address, hello)), Some(caller), None);
        (self.failed_dials, self.unheard) = (0, 0);
    }

    /// Returns whether anything but the counts has changed.
    pub fn note_answer(&mut self, asked: Instant, report: Report, regard: Regard) -> bool {
        let before = (self.is_estranged(), self.regard);
        (self.unheard, self.asked, self.regard) = (0, Some(asked), regard);
        if regard.hears != Some(false) {
            self.unheeded = 0;
        }
        self.note_report(report) || before != (self.is_estranged(), regard)
    }

    /// Returns whether the status has changed.
    pub fn note_report(&mut self, report: Report) -> bool {
        if self.report.as_ref().is_some_and(|known| known.0 > report.0) {
            return false;
        }
        let changed = self.report.as_ref().is_none_or(|known| known.1 != report.1);
        self.report = Some(report);
        changed
    }
}

/// The nodes that this one watches. It is not among them.
#[derive(Default)]
pub struct Sights(pub BTreeMap<NodeId, Sight>);

impl Sights {
    /// None also if another directory answers to the node's id.
    pub fn of(&self, voter: Voter) -> Option<&Sight> {
        self.0.get(&voter.node).filter(|sight| sight.hello().is_none_or(|it| it.directory == voter.directory))
    }

    pub fn status(&self, voter: Voter) -> Option<&Status> {
        self.of(voter)?.status()
    }

    pub fn statuses(&self) -> impl Iterator<Item = &Status> {
        self.0.values().filter_map(Sight::status)
    }

    /// A node that is not watched yet is not lost yet.
    pub fn is_lost(&self, voter: Voter) -> bool {
        self.0.contains_key(&voter.node) && self.of(voter).is_none_or(Sight::is_lost)
    }

    /// The node that leads in the highest term, and where it answers.
    pub fn leader(&self) -> Option<(&Status, &Address)> {
        let watched = self.0.values().filter_map(|sight| Some((sight.status()?, &sight.other.as_ref()?.0)));
        watched.filter(|(status, _)| status.role == Role::Leads).max_by_key(|(status, _)| status.ballot)
    }
}

/// Whether those that `count` are most of the voters: of both sets, while the voters change.
pub fn is_majority(membership: &Membership, count: impl Fn(Voter) -> bool) -> bool {
    let sets = membership.get_joint_config();
    sets.iter().all(|voters| voters.iter().filter(|&&voter| count(voter)).count() * 2 > voters.len())
}

pub fn votes(membership: &Membership, voter: Voter) -> bool {
    membership.get_joint_config().iter().any(|voters| voters.contains(&voter))
}

/// The membership has at most one seat for each node id.
pub fn seat_of(membership: &Membership, node: NodeId) -> Option<(Voter, &super::Seat)> {
    membership.nodes().find(|(voter, _)| voter.node == node).map(|(&voter, seat)| (voter, seat))
}
