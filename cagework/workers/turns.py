"""Workers' turns in SpawnEach calls. A call that outlives its worker saves the next spawn a tenth of its time."""

import collections
import queue
import threading
from typing import Self

from cagework_core.errors import BadInput, CageworkError, Unavailable
from cagework_core.rpc.stub import Stub
from cagework_core.values.worker import Ended, SpawnEvent, SpawnRequest, Started

IDLE_SECONDS = 30.0


class Turn:
    """One worker's part of a call."""

    def __init__(self, call: _Call) -> None:
        self.call = call
        self.first: queue.SimpleQueue[Started | None] = queue.SimpleQueue()
        self.over = threading.Event()
        self.ended: Ended | None = None
        self.failure: CageworkError = Unavailable("the cage service ended the call without the worker's status")
        self.is_unread = False  # Only then can the request be sent again, since else the command may have run.
        self._claim = threading.Lock()

    def claim_call(self) -> bool:
        """True once. The call is cancelled or handed on, never both: cancelling would then kill another's worker."""
        return self._claim.acquire(blocking=False)

    def begin(self, request: SpawnRequest) -> Started | None:
        """None if the call ended with the request unread."""
        try:
            self.call.requests.put(request)
            started = self.first.get()
        except BaseException:
            if self.claim_call():
                self.call.events.close()
            raise
        if started or self.is_unread:
            return started
        raise BadInput(self.ended.failure) if self.ended else self.failure

    def finish(self) -> None:
        self.over.set()
        self.first.put(None)


class Turns:
    def __init__(self) -> None:
        self._idle: collections.deque[Turn] = collections.deque()

    def start(self, cage: Stub, request: SpawnRequest) -> tuple[Started, Turn]:
        """Returns once the worker has started."""
        cage.check_release()
        while turn := self._take():
            if turn.call.cage is cage and not turn.over.is_set() and (started := turn.begin(request)):
                return started, turn
        turn = _Call(cage, self._idle).open()
        if started := turn.begin(request):
            return started, turn
        raise turn.failure

    def _take(self) -> Turn | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None


class _Call:
    """Closing it would kill its worker, so a thread of its own reads it to the end.

    It is its own iterator of requests, so that gRPC's thread for those keeps it alive, as `Replies` does the stub.
    """

    def __init__(self, cage: Stub, idle: collections.deque[Turn]) -> None:
        self.cage = cage
        self.requests: queue.SimpleQueue[SpawnRequest | None] = queue.SimpleQueue()
        self.events = cage.converse("SpawnEach", self, SpawnRequest, SpawnEvent)
        self._idle = idle

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> SpawnRequest:
        """When the requests end, so does the call, but not before its worker."""
        try:
            if request := self.requests.get(timeout=IDLE_SECONDS):
                return request
        except queue.Empty:
            pass
        raise StopIteration

    def open(self) -> Turn:
        threading.Thread(target=self._read, args=(turn := Turn(self),), daemon=True).start()
        return turn

    def _read(self, turn: Turn) -> None:
        try:
            for event in self.events:
                if event.started:
                    turn.first.put(event.started)
                elif event.ended:
                    last, turn = turn, Turn(self)
                    if last.claim_call():
                        self._idle.append(turn)
                    last.ended = event.ended
                    last.finish()
            turn.is_unread = True
        except CageworkError as error:
            turn.failure = error
        finally:
            turn.finish()
            self.requests.put(None)
