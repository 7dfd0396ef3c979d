//! The console's thread, which takes a request from its admission to its response.
//!
//! Pages are not made on the HTTP thread, so a heavy one never delays a probe or a scrape.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, LOCATION, SET_COOKIE};
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::timeout;

use super::cookies::Cookies;
use super::gate::Gate;
use super::input::{Input, link};
use super::outcome::{Outcome, Page, Problem, Result};
use super::pages::login;
use super::reach::Whence;
use super::routes::{Visit, reads_messages, route};
use super::sessions::Sessions;
use super::view::{Frame, assets};
use super::{Caller, Site};
use crate::client::Error;

const DEADLINE: Duration = Duration::from_secs(50);
const FORM_BYTES: usize = 4 << 20;
const LOGIN_BYTES: usize = 32 << 10;
/// How many of each are worked on at once. Others wait for their turn.
const PAGES: usize = 8;
const LOGINS: usize = 4;
const SEARCHES: usize = 2;
/// How many forms may wait or be worked on, and as many logins. They outlive their connections, which so do
/// not bound them.
const POSTS: usize = 32;

pub struct Desk {
    pub site: Arc<Site>,
    pub sessions: RefCell<Sessions>,
    gate: Result<Gate>,
    pages: Semaphore,
    logins: Semaphore,
    searches: Semaphore,
    posted_forms: Semaphore,
    posted_logins: Semaphore,
}

/// The thread ends with the router.
pub fn routes(site: Arc<Site>) -> Router {
    // Until a request is taken, it waits in its connection, and ends with that.
    let (requests, queue) = mpsc::channel(1);
    let started = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
        let work = move || LocalSet::new().block_on(&runtime, serve(site, queue));
        std::thread::Builder::new().name("console".into()).spawn(work)
    });
    if let Err(error) = started {
        tracing::error!("cannot start the console: {error}");
    }
    assets().fallback(async move |request: Request| {
        let (reply, response) = oneshot::channel();
        requests.send((request, reply)).await.ok();
        response.await.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "the console is not running\n"))
    })
}

async fn serve(site: Arc<Site>, mut queue: mpsc::Receiver<(Request, oneshot::Sender<Response>)>) {
    let desk = Rc::new(Desk {
        gate: Gate::new(&site),
        site,
        sessions: RefCell::default(),
        pages: Semaphore::new(PAGES),
        logins: Semaphore::new(LOGINS),
        searches: Semaphore::new(SEARCHES),
        posted_forms: Semaphore::new(POSTS),
        posted_logins: Semaphore::new(POSTS),
    });
    while let Some((request, mut reply)) = queue.recv().await {
        let desk = desk.clone();
        spawn_local(async move {
            // A change is seen through, though its browser has left.
            let only_reads = request.method().is_safe();
            let response = tokio::select! {
                response = desk.respond(request) => response,
                () = reply.closed(), if only_reads => return,
            };
            reply.send(response).ok();
        });
    }
}

impl Desk {
    async fn respond(&self, request: Request) -> Response {
        let (mut cookies, mut frame) = (Cookies::of(&request, &self.site), Frame::new(&self.site));
        let outcome =
            timeout(DEADLINE, self.answer(request, &mut cookies, &mut frame)).await.unwrap_or_else(|_| {
                Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, "the cluster did not answer in time")
                    .help("if this was a change, check whether it was made"))
            });
        let response = match outcome.unwrap_or_else(|problem| Outcome::Page(Page::from(problem))) {
            Outcome::Page(page) => {
                let status = page.problem.as_ref().map_or(StatusCode::OK, |problem| problem.status);
                (status, Html(frame.around(page, cookies.take_notice()).into_string())).into_response()
            }
            Outcome::Done(next, notice) => {
                cookies.leave_notice(&notice);
                (StatusCode::SEE_OTHER, [(LOCATION, next)]).into_response()
            }
            Outcome::File(name, bytes) => {
                let disposition = format!("attachment; filename=\"{name}\"");
                (
                    [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, disposition.as_str())],
                    bytes,
                )
                    .into_response()
            }
        };
        let changes = AppendHeaders(cookies.changes.into_iter().map(|change| (SET_COOKIE, change)));
        (changes, [(CACHE_CONTROL, "no-store")], response).into_response()
    }

    async fn answer(&self, request: Request, cookies: &mut Cookies, frame: &mut Frame) -> Result<Outcome> {
        let gate = self.gate.as_ref().map_err(Problem::clone)?;
        let caller =
            request.extensions().get::<Caller>().ok_or_else(|| Problem::input("nobody is calling"))?.address;
        let whence = Whence::of(caller.ip(), &request);
        gate.reach.admit(whence, request.headers())?;
        let (token, posts) = (cookies.session().to_owned(), request.method() == Method::POST);
        let session = self.sessions.borrow_mut().find(&token, Instant::now());
        let is_in = gate.sasl.is_none() || session.is_some();
        let address = request.uri().path_and_query().map_or("", |it| it.as_str());
        let to_login = Outcome::Done(link("/login", &[("next", address)]), String::new());
        match (request.uri().path(), &gate.sasl) {
            ("/login", Some(sasl)) => {
                let _place = posts.then(|| place(&self.posted_logins)).transpose()?;
                let input = read(request, LOGIN_BYTES).await?;
                if !posts {
                    return Ok(Outcome::Page(login::show(sasl, &input)));
                }
                let _turn = self.logins.acquire().await;
                return Ok(match login::attempt(gate, sasl, &input, caller).await {
                    Ok(session) => {
                        self.sessions.borrow_mut().end(&token);
                        cookies.set_session(&self.sessions.borrow_mut().begin(session, Instant::now()));
                        Outcome::Done(login::destination(&input).into(), String::new())
                    }
                    Err(problem) => Outcome::Page(login::show(sasl, &input).with(Some(problem))),
                });
            }
            ("/logout", Some(_)) if posts => {
                self.sessions.borrow_mut().end(&token);
                cookies.set_session("");
                return Ok(Outcome::Done("/login".into(), "You are logged out.".into()));
            }
            _ if !is_in => return Ok(to_login),
            _ => {}
        }
        let _place = posts.then(|| place(&self.posted_forms)).transpose()?;
        let input = read(request, FORM_BYTES).await?;
        let _turn = if reads_messages(&input) { &self.searches } else { &self.pages }.acquire().await;
        let (user, login) = session.map(|session| (session.user, session.login)).unzip();
        frame.enter(user.clone());
        if let Some(acls) = &self.site.policy.config.acls {
            whence.check_acls(user.as_deref(), acls, self.site.commons.quorum.image().access())?;
        }
        match gate.connect(login).await {
            // The user is gone, or has a new password, or the token has expired.
            Err(Error::Login { .. }) => {
                self.sessions.borrow_mut().end(&token);
                Ok(to_login)
            }
            client => route(&Visit { desk: self, client: client?, input, posts }).await,
        }
    }
}

fn place(places: &Semaphore) -> Result<SemaphorePermit<'_>> {
    places.try_acquire().map_err(|_| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many forms are waiting, so this one was not taken")
            .help("send it again in a moment")
    })
}

async fn read(request: Request, limit: usize) -> Result<Input> {
    let (head, body) = request.into_parts();
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    if head.method != Method::POST {
        return Input::new(path, query, None);
    }
    let form = axum::body::to_bytes(body, limit).await.map_err(|_| {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the form is larger than {} KiB", limit >> 10))
            .help("go back to shorten it; `penstock produce` sends records of any size")
    })?;
    Input::new(path, query, Some(&form))
}
