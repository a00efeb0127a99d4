//! Keeps the trails within `engine.packets.memory`. They have a limit of their own, so that they
//! never push out state that alerts depend on.

use super::Engine;

impl Engine {
    #[inline]
    pub(super) fn limit_trails(&mut self) {
        let recorder = &self.inspector.recorder;
        if recorder.held as u64 > recorder.config.memory.0 {
            self.forget_trails();
        }
    }

    /// Leaves a quarter of the room free, since each round looks at every trail.
    #[cold]
    pub(super) fn forget_trails(&mut self) {
        let mut all = Vec::new();
        for (index, place) in self.places.iter().enumerate() {
            let trails = place.state.iter().flat_map(|state| &state.trails);
            all.extend(trails.map(|(&owner, trail)| (trail.worth(), index, owner, trail.size())));
        }
        all.sort_unstable();
        let recorder = &mut self.inspector.recorder;
        let room = if recorder.config.enabled { recorder.config.memory.0 / 4 * 3 } else { 0 };
        recorder.held = all.iter().fold(0, |sum, &(.., size)| sum.saturating_add(size));
        for (_, index, owner, size) in all {
            let Some(state) = self.places[index].state.as_mut() else { continue };
            if recorder.held as u64 <= room {
                break;
            }
            state.trails.remove(&owner);
            if state.trails.len() < state.trails.capacity() / 4 {
                state.trails.shrink_to_fit();
            }
            recorder.held = recorder.held.saturating_sub(size);
            recorder.forgotten += 1;
        }
    }
}
