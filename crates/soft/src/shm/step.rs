//! Takes one request as far as it can go. It never waits: it says what for.

use fabric::Access;
use sys::hint::unlikely;

use super::transfer::Transfer;
use crate::local::published::PublishedState;
use crate::request::{Action, Stage, Step};

impl<const FIRST_TRY: bool> Transfer<'_, FIRST_TRY> {
    #[inline(always)]
    pub fn step(&mut self) -> Step {
        match self.work.stage {
            Stage::Unconfirmed(sent) => return self.confirm(sent),
            Stage::Finished(status) => return Ok(status),
            Stage::Fetching(sent) => return self.after_first_try(|it| it.take_fetched(sent)),
            Stage::Split {
                at,
                position,
                our_half,
            } => {
                return self.after_first_try(|it| it.await_half(at, position, our_half));
            }
            _ => {}
        }
        if (unlikely(self.remote.domain.is_none())
            || unlikely(!self.remote_is(PublishedState::Open)))
            && let Some(step) =
                self.after_first_try(|it| Ok((!it.meet_remote()).then(|| it.await_flush())))?
        {
            return step;
        }
        match self.work.action {
            Action::Send => self.send(),
            Action::Write(to, immediate) => self.write(self.peer.decode(to), immediate),
            Action::Read(from) => {
                self.after_first_try(|it| it.copy(it.peer.decode(from), Access::REMOTE_READ))
            }
            Action::Atomic(at, atomic) => {
                self.after_first_try(|it| it.atomic(it.peer.decode(at), atomic))
            }
            Action::Complete(status) => Ok(status),
        }
    }
}
