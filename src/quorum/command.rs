//! All that a node can ask the controller to decide.
//!
//! A row gives a command's arguments, its reply and how it is decided. Commands and replies travel between nodes by
//! their row's number, so rows are only added at the end.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::controller::*;
use crate::metadata::{Acl, Topic};
use crate::types::{BrokerEpoch, NodeId, Refusal, TopicId};

/// One kind of command, with the type of its reply.
pub trait Ask: Into<Command> {
    type Reply;

    fn reply(reply: Reply) -> Option<Self::Reply>;
}

macro_rules! commands {
    (|$controller:ident| $($name:ident { $($field:ident: $type:ty),* } -> $reply:ty = $decide:expr;)+) => {
        #[derive(Clone, Serialize, Deserialize)]
        pub enum Command { $($name($name)),+ }

        #[derive(Serialize, Deserialize)]
        pub enum Reply { $($name($reply)),+ }

        impl Command {
            pub fn decide(self, $controller: &mut Controller) -> Reply {
                match self { $(Self::$name($name { $($field),* }) => Reply::$name($decide)),+ }
            }
        }

        $(
            #[derive(Clone, Serialize, Deserialize)]
            pub struct $name { $(pub $field: $type),* }

            impl From<$name> for Command {
                fn from(command: $name) -> Self {
                    Self::$name(command)
                }
            }

            impl Ask for $name {
                type Reply = $reply;

                fn reply(reply: Reply) -> Option<$reply> {
                    if let Reply::$name(reply) = reply { Some(reply) } else { None }
                }
            }
        )+
    };
}

commands! { |controller|
    Register { node: NodeId, registration: Registration } -> Result<BrokerEpoch, Refusal> =
        controller.register_broker(node, registration);
    Fence { node: NodeId, epoch: BrokerEpoch } -> () = controller.fence(node, epoch);
    BeginStop { node: NodeId, epoch: BrokerEpoch } -> () = controller.begin_stop(node, epoch);
    Tell { node: NodeId, epoch: BrokerEpoch, news: Vec<ReplicaNews> } -> () = controller.hear(node, epoch, news);
    AllocateProducerIds {} -> Range<i64> = controller.allocate_producer_ids();
    CreateTopics { topics: Vec<NewTopic>, validate_only: bool } -> Outcomes<Arc<Topic>> =
        controller.create_topics(topics, validate_only, TopicId::random);
    DeleteTopics { topics: Vec<TopicRef> } -> Outcomes<Arc<Topic>> = controller.delete_topics(topics);
    CreatePartitions { topics: Vec<NewPartitions>, validate_only: bool } -> Outcomes<()> =
        controller.create_partitions(topics, validate_only);
    AlterConfigs { alterations: Vec<Alteration>, validate_only: bool } -> Outcomes<()> =
        controller.alter_configs(alterations, validate_only);
    Reassign { moves: Vec<Move>, may_change_factor: bool } -> Outcomes<()> =
        controller.reassign(moves, may_change_factor);
    ElectLeaders { election: Election, partitions: Vec<PartitionRef> } -> Outcomes<()> =
        controller.elect_leaders(election, partitions);
    UnregisterBroker { node: NodeId } -> Result<(), Refusal> = controller.unregister_broker(node);
    ChangeAccess { requests: Vec<AccessRequest>, validate_only: bool } -> Outcomes<Vec<Acl>> =
        controller.change_access(requests, validate_only);
    ChangeMirror { name: String, requests: Vec<MirrorRequest> } -> Outcomes<()> =
        controller.change_mirror(&name, requests, TopicId::random);
}

impl Command {
    /// Whether it is sent again when its outcome is unknown, since a second time does no harm.
    pub fn is_repeatable(&self) -> bool {
        matches!(self, Self::Register(_) | Self::BeginStop(_) | Self::Tell(_) | Self::AllocateProducerIds(_))
    }

    /// Whether its reply waits briefly for the other nodes, so that a client finds its effect on any of them.
    pub fn is_for_all_to_see(&self) -> bool {
        !matches!(self, Self::Tell(_) | Self::AllocateProducerIds(_))
    }
}
