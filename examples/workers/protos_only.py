"""A Spawn by a client that has nothing of cagework but its protos, as one in any language would do it.

cagework up --dir /tmp/cage &
python -m grpc_tools.protoc -I protos --python_out=STUBS protos/cagework_core/stubs/*.proto
PYTHONPATH=STUBS python protos_only.py /tmp/cage /bin/echo hello
"""

import os
import socket
import sys

import grpc

from cagework_core.stubs import policy_pb2, policy_service_pb2, worker_pb2


def resolve(directory, program):
    with grpc.insecure_channel(f"unix:{directory}/policy.sock") as channel:
        call = channel.unary_unary("/cagework.v1.PolicyService/ResolveProfile")
        request = policy_service_pb2.ProfileRequest(directory=b"/", profile=b"pre-auth", programs=[program])
        return policy_pb2.Policy.FromString(call(request.SerializeToString()))


def hand_over(directory, descriptors):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.connect(f"{directory}/cage-descriptors.sock")
        socket.send_fds(link, [b"\x01"], descriptors)
        kind, _, text = link.recv(1024).decode().partition(" ")
    return text if kind == "ticket" else sys.exit(text)


def main(directory, *words):
    command = [os.fsencode(word) for word in words]
    request = worker_pb2.SpawnRequest(
        confinement=worker_pb2.Confinement(policy=resolve(directory, command[0]), timeout=10),
        launch=worker_pb2.Launch(command=command, descriptors=[1, 2]),
        ticket=hand_over(directory, [1, 2]),
    )
    with grpc.insecure_channel(f"unix:{directory}/cage.sock") as channel:
        *_, last = channel.unary_stream("/cagework.v1.Cage/Spawn")(request.SerializeToString())
    ended = worker_pb2.SpawnEvent.FromString(last).ended
    sys.exit(ended.failure or ended.exit_status)


if __name__ == "__main__":
    main(*sys.argv[1:])
