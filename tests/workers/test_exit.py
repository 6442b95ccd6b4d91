"""The end of a program that has spawned workers."""

import itertools

from tests.workers.helpers import python

# An interpreter that exits stops its daemon threads wherever they are, and then finalizes what is left.
_STOPS_A_THREAD = """
    import contextlib, os, signal, sys, threading, time
    import cagework

    def stop_in_a_lock(frame, event, _):
        global locks
        if armed and event == "call" and frame.f_code is threading.Condition.__exit__.__code__:
            if frame.f_back.f_globals["__name__"].startswith("grpc") and (locks := locks - 1) == -1:
                print("stopped", flush=True)
                stopped.set()
                signal.pause()

    def end_the_call(client, worker):
        os.close(writer)
        worker.wait()
        with contextlib.suppress(cagework.BadInput):
            client.spawn(["/bin/true"], resolved=policy, cwd="/absent")

    signal.alarm(20)
    locks, armed, stopped = int(sys.argv[1]), False, threading.Event()
    threading.setprofile(stop_in_a_lock)
    reader, writer = os.pipe()
    client = cagework.connect()
    policy = client.resolve_profile(programs=["/bin/cat"])
    worker = client.spawn(["/bin/cat"], resolved=policy, fds={0: reader})
    armed = True
    threading.Thread(target=end_the_call, args=(client, worker), daemon=True).start()
    while threading.active_count() > 1 and not stopped.wait(0.01):
        pass
    time.sleep(0.05)  # For the threads that can still end.
    del client, worker
"""


def test_it_exits_whichever_of_grpcs_locks_a_thread_of_a_spawn_holds(services):
    for locks in itertools.count():
        result = python(_STOPS_A_THREAD, locks)
        assert (result.returncode, result.stderr) == (0, ""), f"in lock {locks}"
        if not result.stdout:
            break
    assert locks > 2, "the control: a thread was stopped"
