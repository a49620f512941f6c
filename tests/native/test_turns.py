import threading

from feedline.native import turns


def on_another_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    return thread


def test_a_thread_waits_for_its_turn(monkeypatch):
    monkeypatch.setattr(turns, "_LONGEST_WAIT", 60)
    order = []
    turns.take_turn()
    other = on_another_thread(lambda: (turns.take_turn(), order.append("second"), turns.end_turn()))
    other.join(0.05)
    order.append("first")
    turns.end_turn()
    other.join()
    assert order == ["first", "second"]


def test_a_turn_that_never_ends_stops_nobody_and_stays_its_holders():
    turns.take_turn()
    try:
        other = on_another_thread(lambda: (turns.take_turn(), turns.end_turn()))
        other.join(30)
        assert not other.is_alive()
        assert turns._turn.locked()
    finally:
        turns.end_turn()
