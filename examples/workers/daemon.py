"""A daemon that never reads a stranger's bytes itself: each connection goes to a `pre-auth` worker.

cc -o greeter greeter.c && python daemon.py ./greeter 2222
ssh -v -p 2222 127.0.0.1        # "remote software version cagework_example"
"""

import socket
import sys
import threading

import cagework


def serve(client, policy, greeter, connection):
    monitor, workers_end = socket.socketpair()
    with monitor:
        with connection, workers_end:  # The worker has its own copies once `spawn` returns.
            worker = client.spawn([greeter], resolved=policy, fds={0: connection, 3: workers_end}, timeout=10)
        heard = monitor.recv(255, socket.MSG_WAITALL)
    print(f"worker {worker.pid} ended with {worker.wait()}, and heard {heard!r}", flush=True)


def main(greeter, port="0"):
    with cagework.connect() as client, socket.create_server(("127.0.0.1", int(port))) as listener:
        policy = client.resolve_profile("pre-auth", programs=[greeter])
        print("listening on port", listener.getsockname()[1], flush=True)
        while True:
            connection, _ = listener.accept()
            threading.Thread(target=serve, args=[client, policy, greeter, connection], daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
