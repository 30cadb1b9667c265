//! Which of a kernel's teams runs when.

use crate::Rng;
use crate::engine::Step;

/// The teams of one launch. Only as many as the GPU holds exist at once, so a kernel whose
/// teams all wait for each other hangs here as it does on hardware.
pub struct Grid<Team> {
    count: u64,
    started: u64,
    capacity: usize,
    resident: Vec<Team>,
}

impl<Team> Grid<Team> {
    pub fn new(count: u64, capacity: usize) -> Self {
        Self { count, started: 0, capacity: capacity.max(1), resident: Vec::new() }
    }

    /// Gives one team, chosen by `rng`, a time slice. Teams start in index order, as hardware
    /// dispatches them, but overtake each other freely from then on.
    pub fn advance<Fault>(
        &mut self,
        rng: &mut Rng,
        start: impl FnOnce(u64) -> Team,
        run: impl FnOnce(&mut Team, &mut Rng) -> Result<Step, Fault>,
    ) -> Result<Step, Fault> {
        let can_start = self.started < self.count && self.resident.len() < self.capacity;
        if can_start {
            self.resident.push(start(self.started));
            self.started += 1;
        }
        if self.resident.is_empty() {
            return Ok(Step::Done);
        }
        // Half the time a new team is left waiting, or short teams would always finish in order.
        if can_start && self.started < self.count && rng.bool() {
            return Ok(Step::Running);
        }
        let chosen = rng.usize(..self.resident.len());
        if run(&mut self.resident[chosen], rng)? == Step::Done {
            self.resident.swap_remove(chosen);
        }
        Ok(if self.resident.is_empty() && self.started == self.count { Step::Done } else { Step::Running })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finishing_order(seed: u64) -> Vec<u64> {
        let (mut grid, mut rng, mut order) = (Grid::new(12, 4), Rng::with_seed(seed), Vec::new());
        let mut finish = |team: &mut u64, _: &mut Rng| {
            order.push(*team);
            Ok::<_, ()>(Step::Done)
        };
        while grid.advance(&mut rng, |index| index, &mut finish) != Ok(Step::Done) {
            assert!(grid.resident.len() <= 4);
        }
        order
    }

    #[test]
    fn every_team_runs_once_in_an_order_that_the_seed_decides() {
        assert_eq!(finishing_order(1), finishing_order(1));
        assert_ne!(finishing_order(1), finishing_order(2));
        let mut order = finishing_order(3);
        order.sort();
        assert_eq!(order, Vec::from_iter(0..12));
    }
}
