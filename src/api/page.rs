//! Writes the list of requests in `docs/protocol.md` from the table, and checks that the page holds that list.

use super::{APIS, Needs};

const PATH: &str = "docs/protocol.md";
const HEADING: &str = "| Key | Request | Versions | Needs |\n| --- | --- | --- | --- |\n";

fn rows() -> String {
    let mut apis = Vec::from_iter(APIS);
    apis.sort_by_key(|api| api.key as i16);
    let rows = apis.into_iter().map(|api| {
        let (oldest, newest) = (api.versions.start(), api.versions.end());
        let versions = if oldest == newest { oldest.to_string() } else { format!("{oldest}–{newest}") };
        let needs = match api.needs {
            Needs::Nothing => "nothing".into(),
            Needs::Rights([]) => "a login".into(),
            Needs::Rights(rights) => {
                Vec::from_iter(rights.iter().map(|(operation, kind)| format!("{operation:?} on {kind:?}")))
                    .join(", ")
            }
        };
        format!("| {} | {:?} | {versions} | {needs} |\n", api.key as i16, api.key)
    });
    rows.collect()
}

#[test]
fn the_protocol_page_lists_the_requests_of_the_table() {
    let written = std::fs::read_to_string(PATH).unwrap();
    let (before, rest) = written.split_once(HEADING).expect("the page has the list's heading");
    let (_, after) = rest.split_once("\n## ").expect("a section follows the list");
    let page = format!("{before}{HEADING}{}\n## {after}", rows());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PATH, page).unwrap();
    } else {
        assert!(written == page, "{PATH} is stale: run `UPDATE_DOCS=1 cargo test --lib page`");
    }
}
