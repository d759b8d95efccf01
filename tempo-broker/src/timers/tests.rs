use super::{Alarm, Timers};

#[test]
fn entries_are_due_by_time_and_then_in_the_order_they_were_set() {
    let mut timers = Timers::new();
    for (at, name) in [(30, 'a'), (10, 'b'), (20, 'c'), (10, 'd')] {
        timers.set(&mut Alarm::default(), at, name);
    }
    for (now, due, next) in [(9, "", Some(10)), (10, "bd", Some(20)), (99, "ca", None)] {
        assert_eq!(String::from_iter(std::iter::from_fn(|| timers.pop_due(now))), due);
        assert_eq!(timers.next_due(), next);
    }
}

#[test]
fn an_alarm_has_one_entry_and_cancels_no_other() {
    let (mut timers, mut alarm) = (Timers::new(), Alarm::default());
    timers.set(&mut alarm, 10, "replaced");
    timers.set(&mut alarm, 20, "rung");
    assert_eq!(timers.pop_due(20), Some("rung"));
    timers.set(&mut Alarm::default(), 20, "another's");
    timers.set(&mut alarm, 5, "cancelled");
    timers.cancel(&mut alarm);
    assert_eq!([timers.pop_due(99), timers.pop_due(99)], [Some("another's"), None]);
}

#[test]
fn an_alarm_serves_a_later_wish_only_until_it_has_rung() {
    let mut alarm = Alarm::default();
    assert!(!alarm.rings_by(99, 0));
    Timers::new().set(&mut alarm, 10, ());
    for (at, rung_until, rings) in [(9, 0, false), (10, 0, true), (20, 10, true), (20, 11, false)] {
        assert_eq!(alarm.rings_by(at, rung_until), rings, "by {at}, rung until {rung_until}");
    }
}
