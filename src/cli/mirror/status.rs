//! `penstock mirror status`.

use bytesize::ByteSize;

use crate::cli::output::{Stop, cell, named_values, print, print_json, print_table};
use crate::client::MirrorStatus;

pub fn list(mirrors: &[MirrorStatus], json: bool) -> Result<(), Stop> {
    if json {
        return print_json(&mirrors);
    }
    let row = |it: &MirrorStatus| {
        let troubled = it.topics.iter().filter(|topic| topic.reason.is_some()).count();
        let [topics, troubled] = [it.topics.len(), troubled].map(|count| count.to_string());
        [
            it.name.clone(),
            it.state.to_string(),
            topics,
            troubled,
            cell(it.lag),
            cell(&it.from),
            cell(&it.trouble),
        ]
    };
    print_table(["NAME", "STATE", "TOPICS", "TROUBLED", "LAG", "FROM", "TROUBLE"], mirrors.iter().map(row))
}

pub fn describe(mirror: &MirrorStatus, json: bool) -> Result<(), Stop> {
    if json {
        return print_json(mirror);
    }
    let facts = [
        ("Mirror", Some(mirror.name.clone())),
        ("State", Some(mirror.state.to_string())),
        ("From", Some(cell(&mirror.from))),
        ("Topics", Some(mirror.pattern.clone())),
        ("Rate", mirror.rate.map(|rate| format!("{}/s on each node", ByteSize(rate).display().si()))),
        ("Lag", mirror.lag.map(|lag| lag.to_string())),
        ("Source seen", mirror.source_seen_ago()),
        ("Trouble", mirror.trouble.clone()),
        ("Groups in use here", (!mirror.groups_in_use.is_empty()).then(|| cell(&mirror.groups_in_use))),
    ];
    print(named_values(facts.into_iter().filter_map(|(label, value)| Some((label, value?)))))?;
    if mirror.topics.is_empty() {
        return Ok(());
    }
    let rows = mirror.topics.iter().map(|it| {
        [
            it.name.clone(),
            mirror.state_of(it),
            it.partitions.len().to_string(),
            cell(it.lag),
            cell(&it.reason),
        ]
    });
    print("")?;
    print_table(["TOPIC", "STATE", "PARTITIONS", "LAG", "REASON"], rows)
}
