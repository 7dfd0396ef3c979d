//! The shape of the source: a module uses only those before it, and only `runtime` knows how I/O is done.

use std::path::Path;

use regex::Regex;

use crate::harness::files_below;

#[rustfmt::skip]
const ORDER: &[&str] = &[
    "types", "config", "metrics",
    "wire", "runtime",
    "storage", "metadata",
    "security", "replication", "controller", "coordination", "group", "txn",
    "client", "partition", "peer", "quorum",
    "shard", "mirror", "api", "server",
    "console", "bench", "host", "node", "cli",
    "fuzzing",
];

/// Each source file's top module, its path, and its code without comments.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let comment = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let source = |path: &Path| {
        let name = path.strip_prefix(&root).unwrap().to_str().filter(|name| name.ends_with(".rs"))?;
        let module = name.split(['/', '.']).next().filter(|module| !["lib", "main"].contains(module))?;
        let code = comment.replace_all(&std::fs::read_to_string(path).unwrap(), "").into_owned();
        Some((module.to_owned(), name.to_owned(), code))
    };
    let sources: Vec<_> = files_below(&root).iter().filter_map(|path| source(path)).collect();
    assert!(!sources.is_empty());
    sources
}

#[test]
fn a_module_uses_only_those_before_it() {
    let uses = Regex::new(r"\bcrate::(\w*)").unwrap();
    for (module, file, code) in sources() {
        let rank = |module: &str| {
            let rank = ORDER.iter().position(|&each| each == module);
            rank.unwrap_or_else(|| panic!("{file}: {module:?} has no layer; write one `use` for each module"))
        };
        for used in uses.captures_iter(&code) {
            assert!(rank(&used[1]) <= rank(&module), "{file} uses {}, which comes after {module}", &used[1]);
        }
    }
}

#[test]
fn only_the_runtime_names_the_executor_the_ring_or_unsafe_code() {
    let reserved = Regex::new(r"\b(glommio::|io_uring::|unsafe_code)").unwrap();
    for (_, file, code) in sources().iter().filter(|(module, ..)| module != "runtime") {
        assert_eq!(reserved.find(code).map(|found| found.as_str()), None, "{file}");
    }
}
