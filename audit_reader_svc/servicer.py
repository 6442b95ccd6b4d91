"""audit_reader_service.proto, in terms of the reader."""

from audit_reader_svc.reader import DEFAULT_WAIT, Reader
from cagework_core.errors import BadInput
from cagework_core.rpc.handlers import Call
from cagework_core.stubs import audit_reader_service_pb2
from cagework_core.values.evidence import CollectRequest, Evidence, OpenWatchRequest, Watch

DESCRIPTOR = audit_reader_service_pb2.DESCRIPTOR.services_by_name["AuditReader"]
MAX_REQUEST_BYTES = 4096
MAX_WAIT = 300


class Servicer:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def open_watch(self, request: OpenWatchRequest, call: Call) -> Watch:
        return self._reader.open_watch()

    def collect(self, request: CollectRequest, call: Call) -> Evidence:
        wait = DEFAULT_WAIT if request.wait is None else request.wait
        if not 0 <= wait <= MAX_WAIT:
            raise BadInput(f"Collect: wait is {wait}, and must be from 0 to {MAX_WAIT} seconds")
        return self._reader.collect(request.handle, wait, call.is_active)
