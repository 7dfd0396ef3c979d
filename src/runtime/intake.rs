//! A budget that is entered in the order of arrival.

use std::pin::pin;
use std::rc::Rc;

use futures_util::future::select;
use tokio::sync::Mutex;

use super::{Budget, Charge};

pub struct Intake {
    pub budget: Rc<Budget>,
    /// Those who wait may hold the whole budget between them, so one at a time may go past it.
    overdraft: Rc<Budget>,
    /// Without it, whoever gives a part back could take it again before any waiter runs.
    queue: Mutex<()>,
}

impl Intake {
    pub fn new(limit: usize) -> Rc<Self> {
        Rc::new(Self { budget: Budget::new(limit), overdraft: Budget::new(1), queue: Mutex::new(()) })
    }

    /// Waits for its turn to charge the budget. An overdraft is to be kept for as long as that charge.
    pub async fn enter(&self) -> Option<Charge> {
        let _turn = self.queue.lock().await;
        select(pin!(self.budget.room()), pin!(self.overdraft.room())).await;
        (self.budget.left() == 0).then(|| self.overdraft.charge(1))
    }

    pub fn has_waiters(&self) -> bool {
        self.queue.try_lock().is_err()
    }
}
