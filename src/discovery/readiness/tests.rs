use super::*;
use crate::{
    discovery::policy::Allowance,
    report::{Cause, State},
};

const SECOND: Duration = Duration::from_secs(1);
const SERVED: Policy = Policy {
    connect: allow(30, 300),
    list: allow(15, 0),
    calls_wait: false,
    launched: true,
    persistent: true,
    lazy: false,
    idle_timeout: None,
    refresh_interval: None,
};

const WRAPPED: Policy =
    Policy { connect: allow(30, 3600), list: allow(15, 3600), calls_wait: true, ..SERVED };

const fn allow(timeout: u64, patience: u64) -> Allowance {
    Allowance { timeout: Duration::from_secs(timeout), patience: Duration::from_secs(patience) }
}

/// A machine and the clock that it is told of.
struct Run {
    machine: Readiness,
    now: Instant,
}

impl Run {
    fn started(policy: Policy) -> Self {
        let mut run = Self { machine: Readiness::new(policy), now: Instant::now() };
        run.tell(Input::Released);
        assert_eq!(run.tell(Input::Start), [Action::Connect]);
        run
    }

    fn tell(&mut self, input: Input) -> Vec<Action> {
        self.machine.handle(input, self.now)
    }

    fn open(&mut self) -> Vec<Action> {
        self.tell(Input::Connected);
        self.tell(Input::Agreed(vec![List::Tools]));
        self.tell(Input::Listed { list: List::Tools, ttl: None })
    }

    fn fail(&mut self, retry_after: Option<Duration>) {
        self.tell(Input::Failed { failure: failure(Stage::Handshake, Cause::ProcessExited), retry_after });
    }

    /// Goes to the next deadline, and says how far that was and what happened there.
    fn wait(&mut self) -> (Duration, Vec<Action>) {
        let deadline = self.machine.next_deadline().expect("something is due");
        let waited = deadline - std::mem::replace(&mut self.now, deadline);
        (waited, self.tell(Input::Tick))
    }
}

fn failure(stage: Stage, cause: Cause) -> Arc<Failure> {
    Arc::new(Failure::new(stage, cause, "it broke"))
}

#[test]
fn the_wait_for_a_launch_does_not_count_against_the_server() {
    let mut run = Run::started(Policy { connect: allow(1, 300), ..SERVED });
    assert_eq!(run.machine.next_deadline(), None);
    run.tell(Input::Launching);
    run.now += 2 * SECOND;
    assert_eq!(run.tell(Input::Tick), []);
    assert_eq!(run.tell(Input::Connected), [Action::Handshake]);
    assert_eq!(run.wait(), (SECOND, vec![Action::Investigate { stage: Stage::Handshake, limit: SECOND }]));
}

#[test]
fn every_stage_is_bounded() {
    let once = Policy { persistent: false, connect: allow(30, 0), ..SERVED };
    let expired = |stage, limit| (limit, vec![Action::Expire { stage, limit }]);
    for launched in [false, true] {
        let mut run = Run::started(Policy { launched, ..once });
        run.tell(Input::Launching);
        assert_eq!(run.wait(), expired(Stage::Connect, once.connect.timeout));
    }

    let mut run = Run::started(once);
    run.tell(Input::Connected);
    assert_eq!(run.wait(), expired(Stage::Handshake, once.connect.timeout));

    for list in List::ALL {
        let mut run = Run::started(once);
        run.tell(Input::Connected);
        assert_eq!(run.tell(Input::Agreed(vec![list])), [Action::List(list)]);
        assert_eq!(run.wait(), expired(list.stage(), once.list.timeout));
    }
}

#[test]
fn a_failed_list_degrades_and_does_not_hold_up_calls() {
    let mut run = Run::started(SERVED);
    run.tell(Input::Connected);
    run.tell(Input::Agreed(vec![List::Tools, List::Prompts]));
    assert!(!run.machine.takes_calls());
    run.tell(Input::Listed { list: List::Tools, ttl: None });
    assert!(run.machine.takes_calls());
    run.tell(Input::ListFailed {
        list: List::Prompts,
        failure: failure(Stage::PromptsList, Cause::RpcError),
    });
    assert_eq!(
        (run.machine.state(), run.machine.failure().unwrap().stage),
        (State::Degraded, Stage::PromptsList)
    );
}

#[test]
fn delays_grow_from_a_quarter_second_to_a_minute_and_honour_retry_after() {
    let mut run = Run::started(Policy { launched: false, ..SERVED });
    let waits: Vec<_> = (0..12)
        .map(|_| {
            run.fail(None);
            run.wait().0
        })
        .collect();
    assert!((SECOND / 4..SECOND / 3).contains(&waits[0]) && waits[..8].is_sorted(), "{waits:?}");
    assert!((48 * SECOND..=60 * SECOND).contains(&waits[11]), "{waits:?}");
    run.fail(Some(120 * SECOND));
    assert_eq!(run.tell(Input::Demand), []);
    assert_eq!(run.wait(), (120 * SECOND, vec![Action::Connect]));
    assert_eq!(run.machine.state(), State::Failed, "the reason stays in sight during a retry");
}

#[test]
fn after_five_like_failures_a_process_is_launched_only_on_demand() {
    for demand in [Input::Demand, Input::Refresh, Input::Watched(true)] {
        let mut run = Run::started(SERVED);
        for _ in 0..4 {
            run.fail(None);
            run.wait();
        }
        run.fail(None);
        assert_eq!(run.machine.next_deadline(), None);
        run.now += 60 * SECOND;
        assert_eq!(run.tell(demand), [Action::Connect]);
    }
}

#[test]
fn a_crash_loop_backs_off_and_a_stable_run_starts_over() {
    let mut run = Run::started(Policy { launched: false, ..SERVED });
    let mut crash_after = |uptime| {
        run.open();
        run.now += uptime;
        run.fail(None);
        run.wait().0
    };
    assert!((0..4).map(|_| crash_after(SECOND)).last().unwrap() > SECOND);
    assert!(crash_after(STABLE_AFTER) < SECOND / 3);
}

#[test]
fn a_late_process_is_reported_and_left_to_finish() {
    let mut run = Run::started(SERVED);
    run.tell(Input::Connected);
    assert_eq!(
        run.wait().1,
        [Action::Investigate { stage: Stage::Handshake, limit: SERVED.connect.timeout }]
    );
    assert_eq!(run.tell(Input::Overdue(failure(Stage::Handshake, Cause::Timeout))), []);
    assert_eq!(run.machine.state(), State::Failed);
    assert_eq!(run.machine.next_deadline(), Some(run.now + 270 * SECOND));
    assert!(run.machine.awaits_first(Stage::Handshake) && !run.machine.is_opening());
    assert_eq!(run.open(), [Action::Opened]);
    assert_eq!(run.machine.state(), State::Ready);
}

#[test]
fn refreshes_dial_nothing_and_cost_one_listing() {
    let mut run = Run::started(SERVED);
    run.open();
    assert!((0..20).all(|_| run.tell(Input::Refresh).is_empty()));
    let listings: Vec<_> = (0..3).flat_map(|_| run.tell(Input::Relist(List::Tools))).collect();
    assert_eq!(listings, [Action::List(List::Tools)]);
}

#[test]
fn lists_wait_for_the_attempt_that_a_refresh_calls_for_unless_the_last_timed_out() {
    let mut run = Run::started(SERVED);
    run.fail(Some(60 * SECOND));
    assert_eq!(run.tell(Input::Refresh), [Action::Connect]);
    assert!(run.machine.is_retrying_for_a_refresh());

    run.tell(Input::Failed { failure: failure(Stage::Handshake, Cause::Timeout), retry_after: None });
    run.tell(Input::Refresh);
    assert!(!run.machine.is_retrying_for_a_refresh());
}

#[test]
fn a_change_during_a_listing_leaves_the_list_stale() {
    let mut run = Run::started(SERVED);
    run.tell(Input::Connected);
    run.tell(Input::Agreed(vec![List::Tools]));
    run.tell(Input::Stale(List::Tools));
    run.tell(Input::Listed { list: List::Tools, ttl: None });
    assert!(run.machine.is_stale(List::Tools, run.now));
}

#[test]
fn a_lazy_server_stays_up_only_for_a_call() {
    let mut run = Run::started(Policy { lazy: true, ..SERVED });
    assert_eq!((run.open(), run.machine.state()), (vec![Action::Opened, Action::Close], State::Idle));
    assert_eq!(run.tell(Input::Demand), [Action::Connect]);
    assert_eq!((run.open(), run.machine.state()), (vec![Action::Opened], State::Ready));
}

#[test]
fn the_wait_for_a_core_does_not_count_against_the_server() {
    let mut run = Run::started(SERVED);
    run.tell(Input::Connected);
    run.tell(Input::Starved(7 * SECOND));
    assert_eq!(run.wait().0, 37 * SECOND);
    run.tell(Input::Agreed(vec![List::Tools]));
    run.tell(Input::Starved(2 * SECOND));
    assert_eq!(run.wait().0, 17 * SECOND);
}

#[test]
fn a_wrapper_reports_each_late_stage_and_goes_on_waiting_for_it() {
    let mut run = Run::started(Policy { launched: false, ..WRAPPED });
    assert_eq!(run.wait().1, [Action::Investigate { stage: Stage::Connect, limit: 30 * SECOND }]);
    run.tell(Input::Overdue(failure(Stage::Connect, Cause::Timeout)));
    assert!(run.machine.state() == State::Failed && run.machine.is_opening());

    run.tell(Input::Connected);
    run.tell(Input::Agreed(vec![List::Tools, List::Prompts]));
    run.tell(Input::Listed { list: List::Tools, ttl: None });
    assert_eq!(run.wait().1, [Action::Investigate { stage: Stage::PromptsList, limit: 15 * SECOND }]);
    assert_eq!(run.tell(Input::Overdue(failure(Stage::PromptsList, Cause::Timeout))), [Action::Opened]);
    assert_eq!(run.machine.state(), State::Degraded);
    let awaited = [Stage::Handshake, Stage::ToolsList, Stage::PromptsList, Stage::Ready];
    assert_eq!(awaited.map(|stage| run.machine.awaits_first(stage)), [false, false, true, true]);

    run.tell(Input::Listed { list: List::Prompts, ttl: None });
    assert!(run.machine.state() == State::Ready && !run.machine.awaits_first(Stage::Ready));
}

#[test]
fn a_server_that_was_up_is_restarting_until_it_has_failed_to_come_back() {
    let mut run = Run::started(Policy { launched: false, ..SERVED });
    run.fail(None);
    assert!(run.machine.is_down());
    run.wait();
    assert!(!run.machine.awaits_first(Stage::Handshake));
    run.open();
    let fell = run.now;
    run.fail(None);
    assert!(run.machine.reopens_soon(run.now));
    while run.machine.is_restarting() {
        assert!(!run.machine.is_down());
        run.wait();
        run.fail(None);
    }
    assert!(!run.machine.reopens_soon(run.now + 60 * SECOND));
    assert!(run.machine.is_down() && (RESTART_GRACE..3 * RESTART_GRACE).contains(&(run.now - fell)));
}

#[test]
fn a_server_is_down_once_the_last_unasked_launch_has_failed() {
    let mut run = Run::started(SERVED);
    for _ in 0..3 {
        run.fail(None);
        run.wait();
    }
    run.open();
    run.fail(None);
    assert!(run.machine.is_restarting() && run.wait().0 < RESTART_GRACE);
    run.fail(None);
    assert!(run.machine.next_deadline().is_none() && run.machine.is_down());
}

#[test]
fn changed_options_apply_to_an_open_server() {
    let mut run = Run::started(Policy { lazy: true, ..SERVED });
    run.open();
    assert_eq!(run.tell(Input::Reconfigured(SERVED)), [Action::Connect]);
    run.open();
    let edited = Policy { idle_timeout: Some(SECOND), refresh_interval: Some(5 * SECOND), ..SERVED };
    assert_eq!(run.tell(Input::Reconfigured(edited)), [Action::WatchIdle(Some(SECOND))]);
    assert_eq!(run.wait(), (5 * SECOND, vec![Action::Announce]));
}
