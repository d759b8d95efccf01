use super::Verdict::{CarryOn, CaughtUp, Disconnect, Pause, Reclaim};
use super::{Demand, Patience, Situation, Verdict, judge};
use crate::config::{Limits, WhenSlow};
use crate::outbound::Backlog;
use crate::stats::Cause::{SlowConsumer, WriteDeadline};

const MIB: usize = 1 << 20;
const MS: u64 = 1_000_000;

type Twist = fn(&mut Situation);

const TRICKLE: Twist = |it| it.demand = Demand::Trickle;
const OTHERS_WAIT: Twist = |it| it.may_pause = false;
const JUST_PAUSED: Twist = |it| it.has_paused = true;
const NO_MEMORY: Twist = |it| it.short_of_memory = true;
const STOPPED: Twist = |it| it.backlog.stalled_for = Some(1000 * MS);
const PAST_DEADLINE: Twist = |it| it.backlog.stalled_for = Some(10_000 * MS);
const BROKER_IS_LATE: Twist = |it| (it.backlog.is_its_own, it.backlog.stalled_for) = (false, None);

/// Each case is a lane and a whole backlog in MiB, under the default limits, and how it differs
/// from a flood that nobody else needs, to a subscriber that is reading.
#[track_caller]
fn check(when_slow: WhenSlow, cases: &[(usize, usize, &[Twist], Verdict)]) {
    for &(lane, total, twists, verdict) in cases {
        let (lane, total) = (lane * MIB, total * MIB);
        let mut situation = Situation {
            backlog: Backlog { lane, total, stalled_for: Some(MS), is_its_own: true },
            when_slow,
            demand: Demand::Flood,
            may_pause: true,
            has_paused: false,
            short_of_memory: false,
        };
        twists.iter().for_each(|twist| twist(&mut situation));
        assert_eq!(judge(situation, &Limits::default()), verdict, "{situation:?}");
    }
}

#[test]
fn a_backlog_with_room_only_eases_off_floods_to_a_reader() {
    check(
        WhenSlow::Auto,
        &[
            (0, 63, &[], CaughtUp),
            (30, 30, &[], Pause),
            (30, 30, &[TRICKLE], CarryOn),
            (30, 30, &[JUST_PAUSED], CarryOn),
            (30, 30, &[STOPPED], CarryOn),
            (63, 63, &[OTHERS_WAIT], CarryOn),
            (63, 63, &[PAST_DEADLINE], CarryOn),
        ],
    );
}

#[test]
fn a_full_backlog_is_waited_for_while_that_harms_nobody() {
    check(
        WhenSlow::Auto,
        &[
            (64, 64, &[JUST_PAUSED], Pause),
            (64, 64, &[STOPPED], Pause),
            (64, 64, &[PAST_DEADLINE], Disconnect(WriteDeadline)),
            (64, 64, &[OTHERS_WAIT], Disconnect(SlowConsumer)),
            (64, 64, &[OTHERS_WAIT, BROKER_IS_LATE], Pause),
        ],
    );
}

#[test]
fn those_that_did_not_fill_a_backlog_have_headroom() {
    check(
        WhenSlow::Auto,
        &[
            (0, 71, &[OTHERS_WAIT], CarryOn),
            (71, 71, &[TRICKLE], CarryOn),
            (0, 72, &[TRICKLE], Pause),
            (0, 72, &[OTHERS_WAIT], Disconnect(SlowConsumer)),
        ],
    );
}

#[test]
fn without_memory_no_backlog_grows() {
    check(
        WhenSlow::Auto,
        &[
            (0, 1, &[NO_MEMORY, TRICKLE], Pause),
            (0, 1, &[NO_MEMORY, OTHERS_WAIT], Reclaim),
            (0, 1, &[NO_MEMORY, BROKER_IS_LATE], CaughtUp),
        ],
    );
}

#[test]
fn a_topic_can_choose_otherwise() {
    check(
        WhenSlow::Wait,
        &[(64, 64, &[OTHERS_WAIT], Pause), (64, 64, &[PAST_DEADLINE], Disconnect(WriteDeadline))],
    );
    check(
        WhenSlow::Disconnect,
        &[(63, 63, &[STOPPED], CarryOn), (64, 64, &[], Disconnect(SlowConsumer))],
    );
    check(
        WhenSlow::DropOldest,
        &[
            (30, 30, &[NO_MEMORY], CarryOn),
            (64, 64, &[PAST_DEADLINE], CarryOn),
            (66, 66, &[], Pause),
            (0, 130, &[], Pause),
        ],
    );
}

#[test]
fn others_wait_a_quarter_of_the_time_however_long_they_have_not() {
    let (mut patience, mut waited) = (Patience::default(), 0);
    for now in (60_000..70_000).map(|ms| ms * MS) {
        if patience.is_left(now) {
            patience.spend(now, now + MS);
            waited += 1;
        }
    }
    assert!((2500..=2530).contains(&waited), "they waited {waited} ms of 10,000");
}
