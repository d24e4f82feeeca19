//! Which epoch comes next, and how far the present one is.

/// Where a loader is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The epoch.
    pub epoch: u64,
    /// The samples of it that all ranks together have delivered.
    pub position: u64,
    /// Whether its last batch was delivered.
    pub finished: bool,
}

impl State {
    /// The position from which the rest of its epoch is delivered.
    pub(super) fn resumes_at(self) -> u64 {
        if self.finished { u64::MAX } else { self.position }
    }

    fn after(epoch: u64) -> Self {
        Self { epoch: epoch.wrapping_add(1), ..Self::default() }
    }
}

#[derive(Clone, Default)]
pub struct Progress {
    state: State,
    /// Where the next iterator starts.
    upcoming: State,
    /// What was restored, until an epoch is claimed.
    restored: Option<State>,
    /// Counts claims and overrides. Only the iterator with the latest claim moves the state.
    claims: u64,
}

impl Progress {
    pub fn state(&self) -> State {
        self.state
    }

    pub fn upcoming(&self) -> State {
        self.upcoming
    }

    /// Takes `epoch`, and returns the claim to [`advance`](Self::advance) with.
    pub fn claim(&mut self, epoch: u64) -> u64 {
        (self.upcoming, self.restored) = (State::after(epoch), None);
        self.claims += 1;
        self.claims
    }

    pub fn advance(&mut self, claim: u64, state: State) {
        if claim == self.claims {
            self.state = state;
        }
    }

    pub fn set_epoch(&mut self, epoch: u64) {
        self.state = self.restored.filter(|state| state.epoch == epoch).unwrap_or(State { epoch, ..State::default() });
        self.upcoming = self.state;
        self.claims += 1;
    }

    pub fn restore(&mut self, state: State) {
        (self.state, self.restored) = (state, Some(state));
        self.upcoming = if state.finished { State::after(state.epoch) } else { state };
        self.claims += 1;
    }
}
