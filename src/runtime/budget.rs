//! An allowance of bytes or messages that the tasks of one shard share.

use std::cell::Cell;
use std::rc::Rc;

use super::Condition;

/// Spending never fails: a task waits for `room` first, so the last spender may overdraw by what it needs.
pub struct Budget {
    limit: usize,
    spent: Cell<usize>,
    released: Condition,
}

/// A part of a budget, given back when this is dropped.
pub struct Charge {
    budget: Rc<Budget>,
    amount: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Rc<Self> {
        Rc::new(Self { limit, spent: Cell::new(0), released: Condition::default() })
    }

    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.spent.get())
    }

    pub fn spent(&self) -> usize {
        self.spent.get()
    }

    /// Waits until some of the budget is left.
    pub async fn room(&self) {
        self.released.until(|| self.left() > 0).await;
    }

    pub fn charge(self: &Rc<Self>, amount: usize) -> Charge {
        self.spent.set(self.spent.get() + amount);
        Charge { budget: self.clone(), amount }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.spent.set(self.budget.spent.get() - self.amount);
        if self.budget.left() > 0 {
            self.budget.released.notify();
        }
    }
}
