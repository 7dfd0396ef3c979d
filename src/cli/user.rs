//! `penstock user`.

use std::path::PathBuf;

use serde_json::json;

use super::options::ClientCommand;
use super::output::{Stop, print, print_json, print_table};
use crate::client::{Client, User};
use crate::config::{Mechanism, Secret};
use crate::security::scram;
use crate::types::{Failure, FailureKind};

pub type Args = ClientCommand<Command>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a user who logs in with a password, and print a random one unless it is given
    Create {
        /// The user
        name: String,
        /// A file that holds the new user's password; /dev/stdin reads it from a pipe
        #[arg(long, value_name = "FILE")]
        new_password_file: Option<PathBuf>,
        /// Give a user who exists a new password
        #[arg(long)]
        replace: bool,
    },
    /// List the users
    List,
    /// Delete a user, and so end its connections; its ACLs stay
    Delete {
        /// The user
        name: String,
    },
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (client, json) = (self.client.connect().await?, self.client.json);
        let users = client.users().await?;
        let find = |name: &str| users.iter().find(|user| user.name == name);
        match self.command {
            Command::Create { name, replace: false, .. } if find(&name).is_some() => {
                Err(Failure::new(format!("user {name:?} exists"))
                    .help("pass --replace to give it a new password")
                    .into())
            }
            Command::Create { name, new_password_file, .. } => {
                create(&client, &name, new_password_file, json).await
            }
            Command::List => list(&users, json),
            Command::Delete { name } => {
                let unknown = || {
                    Failure::new(format!("there is no user {name:?}"))
                        .help("`penstock user list` shows the users")
                        .kind(FailureKind::Missing)
                };
                client.delete_user(find(&name).ok_or_else(unknown)?).await?;
                if json {
                    print_json(&json!({ "deleted": name }))
                } else {
                    print(format!("Deleted user {name:?}."))
                }
            }
        }
    }
}

async fn create(client: &Client, name: &str, password_file: Option<PathBuf>, json: bool) -> Result<(), Stop> {
    let given = password_file.as_deref().map(Secret::read).transpose()?;
    let made = given.is_none().then(scram::fresh_text);
    let password = given.unwrap_or_else(|| made.as_deref().unwrap_or_default().into());
    client.put_user(name, &password).await?;
    match made {
        _ if json => print_json(&json!({ "name": name, "password": made })),
        Some(password) => {
            print(format!("Created user {name:?}. Its password is not shown again:\n{password}"))
        }
        None => print(format!("Created user {name:?}.")),
    }
}

fn list(users: &[User], json: bool) -> Result<(), Stop> {
    let mechanisms =
        |user: &User| Vec::from_iter(user.mechanisms.iter().map(|&scram| Mechanism::Scram(scram).name()));
    if json {
        return print_json(&Vec::from_iter(
            users.iter().map(|user| json!({ "name": user.name, "mechanisms": mechanisms(user) })),
        ));
    }
    print_table(
        ["NAME", "MECHANISMS"],
        users.iter().map(|user| [user.name.clone(), mechanisms(user).join(",")]),
    )
}
