//! Reads the start-up settings: the file, then `PENSTOCK_` variables, then flags, each beating the last.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::check::{Scope, ordered};
use super::foreign::{self, Foreign};
use super::layers::Layers;
use super::security::{self, of_listener};
use super::setting::{PEM_BEGIN, quoted};
use super::table::*;
use super::{Overrides, Settings, cluster, http, listener, without_unit};
use crate::types::Failure;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DIRECTORIES: usize = 64;
const VARIABLE_PREFIX: &str = "PENSTOCK_";

#[derive(Debug)]
pub struct Loaded {
    pub settings: Settings,
    /// What the operator should know, a line each.
    pub notes: Vec<String>,
}

/// A value as the operator gave it, and where.
struct Given {
    value: String,
    place: String,
}

/// What one source sets, by name. Its last word on a name stands.
type Source = BTreeMap<String, Given>;

impl Settings {
    /// `variables` is the whole environment, as `std::env::vars_os` gives it. `flags` are names and values.
    pub fn load(
        file: Option<&Path>,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        flags: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Loaded, Failure> {
        let mut notes = Vec::new();
        let mut given = file.map(read_file).transpose()?.unwrap_or_default();
        overlay(&mut given, read_variables(variables, &mut notes)?);
        let flag = |(name, value): (String, String)| {
            (name.trim().to_owned(), Given { value, place: "on the command line".into() })
        };
        overlay(&mut given, flags.into_iter().map(flag).collect());

        let at_start = parse(given, &mut notes)?;
        let unset = Overrides::new();
        let layers = Layers { topic: None, node: &unset, cluster: &unset, at_start: &at_start };
        check_together(layers).map_err(Failure::new)?;
        http::check(layers)?;
        let listeners = listener::resolve(layers, &mut notes)?;
        let has_acls = security::resolve(layers, &listeners)?.acls.is_some();
        let peers = cluster::resolve(layers, has_acls, &mut notes)?;
        let settings = Self::resolve(Arc::new(at_start), unset.clone(), unset, listeners, peers);
        Ok(Loaded { settings, notes })
    }

    /// The defaults under these names and values.
    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, Failure> {
        let flags = pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        Ok(Self::load(None, [], flags)?.settings)
    }
}

/// The names and values of a Java properties file.
pub fn read_properties(path: &Path) -> Result<Overrides, Failure> {
    Ok(read_file(path)?.into_iter().map(|(name, given)| (name, given.value.trim().to_owned())).collect())
}

fn read_file(path: &Path) -> Result<Source, Failure> {
    let unreadable = |cause: String| Failure::new(format!("cannot read the settings in {path:?}: {cause}"));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(error.to_string()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(unreadable("it is larger than 1 MiB".into()).help("pass a file of NAME=VALUE lines"));
    }
    // The parser panics on a file that ends inside a character, and drops a last line that ends in a backslash.
    let text = UTF_8.decode(&bytes).0 + "\n";
    let lines = PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8);
    let mut source = Source::new();
    for line in lines {
        let line = line.map_err(|error| unreadable(error.to_string()))?;
        let place = format!("in {path:?}, line {}", line.line_number());
        if let LineContent::KVPair(name, value) = line.consume_content() {
            // The rest of a key would be taken for names, which errors quote.
            if name.starts_with("-----")
                || value.matches(PEM_BEGIN).count() > value.matches("-----END").count()
            {
                return Err(Failure::new(format!("PEM text is cut off at the end of a line ({place})"))
                    .help("end each of its lines but the last with a backslash, or name its file"));
            }
            source.insert(name, Given { value, place });
        }
    }
    Ok(source)
}

/// A variable that names no setting is passed over, since Kubernetes injects some with our prefix.
fn read_variables(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    notes: &mut Vec<String>,
) -> Result<Source, Failure> {
    let mut source = Source::new();
    for (variable, value) in variables {
        let Some(suffix) = variable.to_str().and_then(|name| name.strip_prefix(VARIABLE_PREFIX)) else {
            continue;
        };
        let name = suffix.to_ascii_lowercase().replace('_', ".");
        if Scope::Broker.find(&name).is_some() || foreign::classify(&name).is_some() {
            let value = value.to_string_lossy().into_owned();
            source.insert(name, Given { value, place: format!("in the variable {variable:?}") });
        } else if let Some(near) =
            Scope::Broker.nearest(&name).filter(|near| strsim::osa_distance(&name, near) <= 2)
        {
            let meant = near.to_ascii_uppercase().replace('.', "_");
            notes.push(format!("{variable:?} names no setting: did you mean {VARIABLE_PREFIX}{meant}?"));
        }
    }
    Ok(source)
}

/// A stronger source replaces a setting under all its names, so that hours in a flag beat milliseconds in the file.
fn overlay(given: &mut Source, stronger: Source) {
    for setting in stronger.keys().filter_map(|name| Scope::Broker.find(name)) {
        for alias in setting.broker_names() {
            given.remove(alias.name);
        }
    }
    given.extend(stronger);
}

fn parse(given: Source, notes: &mut Vec<String>) -> Result<Overrides, Failure> {
    let mut values = Overrides::new();
    let mut ignored = BTreeSet::new();
    for (name, Given { value, place }) in given {
        let refuse = |problem: String| Failure::new(format!("{problem} ({place})"));
        let value = value.trim();
        let setting = Scope::Broker.find(&name).or(of_listener(&name).map(|(setting, _)| setting));
        match (setting, foreign::classify(&name).filter(|_| !foreign::is_misspelt_for_listener(&name))) {
            (Some(_), _) if value.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(refuse(format!("the value of {name} is not UTF-8")).help("save it as UTF-8"));
            }
            // The format has no quoting, so the quotes would become part of a path.
            (Some(_), _) if value.starts_with(['"', '\'']) => {
                return Err(refuse(format!("the value of {name} is in quotes")).help("remove them"));
            }
            (Some(setting), _) if value.is_empty() && setting.default.is_none() => {}
            (Some(setting), _) => {
                if setting.inert {
                    ignored.insert(name.clone());
                }
                let value = setting.parse(&name, &without_unit(&name, value)).map_err(refuse)?;
                values.insert(name, value);
            }
            (None, Some(Foreign::Security)) if !foreign::asks_for_nothing(value) => {
                let problem = format!(
                    "{} cannot be honoured: plug-ins and delegation tokens are not built",
                    quoted(&name)
                );
                return Err(refuse(problem).help("remove the setting if the broker may run without it"));
            }
            (None, Some(_)) => drop(ignored.insert(name.escape_debug().to_string())),
            (None, None) => {
                let help = match Scope::Broker.nearest(&name) {
                    Some(nearest) => format!("did you mean {nearest}?"),
                    None => "remove it: docs/settings.md lists every setting".into(),
                };
                return Err(refuse(format!("{} is not a setting", quoted(&name))).help(help));
            }
        }
    }
    if !ignored.is_empty() {
        notes.push(format!("these settings have no meaning here: {}", Vec::from_iter(ignored).join(", ")));
    }
    Ok(values)
}

fn check_together(layers: Layers) -> Result<(), String> {
    ordered(layers, MIN_COMPACTION_LAG, MAX_COMPACTION_LAG)?;
    ordered(layers, MIN_SESSION, MAX_SESSION)?;
    ordered(layers, CONSUMER_HEARTBEAT, CONSUMER_SESSION)?;
    ordered(layers, NUM_PARTITIONS, PARTITIONS_PER_TOPIC)?;
    if !layers.lists(GROUP_PROTOCOLS, "classic") {
        return Err("group.coordinator.rebalance.protocols must include classic".into());
    }
    let count = layers.list(LOG_DIRS).len();
    if !(1..=MAX_DIRECTORIES).contains(&count) {
        return Err(format!("log.dirs lists {count} directories, and must list 1 to {MAX_DIRECTORIES}"));
    }
    if layers.list(CONSUMER_ASSIGNORS).is_empty() {
        return Err("group.consumer.assignors must name an assignor".into());
    }
    Ok(())
}
