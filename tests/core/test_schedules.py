from graphrl.core.schedules import Schedule


def test_a_schedule_interpolates_between_its_points_and_is_constant_outside_them():
    schedule = Schedule(((10, 1.0), (20, 3.0), (40, 0.0)))
    assert list(map(schedule, (0, 10, 15, 20, 30, 40, 99))) == [1, 1, 2, 3, 1.5, 0, 0]


def test_a_continued_schedule_keeps_its_past():
    old, new = Schedule(((0, 1.0), (30, 0.1))), Schedule(((0, 5.0), (100, 0.0)))
    for step, join in ((10, 30), (50, 50)):
        joined = old.continued_by(new, step)
        assert all(joined(t) == old(t) for t in range(join + 1))
        assert (joined(join + 1), joined(100)) == (new(join + 1), 0)
