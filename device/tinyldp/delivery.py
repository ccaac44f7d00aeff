"""Empties the outbox into a transport. A retry always resends the stored bytes."""

from time import sleep

from tinyldp import frame
from tinyldp.errors import DeliveryError
from tinyldp.outbox import Entry, Outbox
from tinyldp.runtime import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tinyldp.transaction import Transaction
    from tinyldp.transports import Transport

_FIRST_PATIENCE_SECONDS = 2  # of silence, before frames without a receipt are sent again
_TURN_POLL_SECONDS = 0.02
_COUNTED = bytes([frame.RECEIPT, frame.RECEIPT_COUNTED])
_REFUSED = bytes([frame.RECEIPT, frame.RECEIPT_REFUSED])


class Delivery:
    """One flush. The state is not locked while the network is used, so reporting goes on."""

    def __init__(
        self,
        outbox: Outbox,
        begin: "Callable[[], Transaction]",
        transport: "Transport",
        timeout: float,
    ) -> None:
        self._outbox = outbox
        self._begin = begin
        self._transport = transport
        self._deadline = system.Deadline(timeout)
        self._awaited: dict[str, int] = {}  # frame numbers by receipt topic
        self._settled = 0
        self._delivered = 0

    def run(self) -> int:
        """Deliver the frames that are queued now, and give their number."""
        turn = system.Lock(self._outbox.directory)
        while not turn.acquire(False):
            if not self._deadline.left():
                raise DeliveryError("another flush is still running")
            sleep(_TURN_POLL_SECONDS)
        try:
            self._deliver(self._outbox.numbers())
        finally:
            turn.release()
        return self._delivered

    def _deliver(self, numbers: list[int]) -> None:
        patience = _FIRST_PATIENCE_SECONDS
        failed_at = -1
        while numbers:
            cause = "no receipt came from the collector"
            try:
                self._attempt(numbers, patience)
            except (OSError, DeliveryError) as error:
                cause = str(error)
                if failed_at == self._settled:  # Reconnecting did not help.
                    raise self._gave_up(numbers, cause)
                failed_at = self._settled
            finally:
                hang_up(self._transport)
            numbers = self._still_queued(numbers)
            if numbers and not self._deadline.left():
                raise self._gave_up(numbers, cause)
            patience *= 2

    def _attempt(self, numbers: list[int], patience: float) -> None:
        self._awaited.clear()
        with self._begin() as transaction:
            now = transaction.state.position
        for number in numbers:
            entry = self._outbox.get(number)
            if entry is None or entry.expired(now):
                self._settle(number, "expired" if entry else "damaged")
            elif self._deadline.left():
                self._send(number, entry)
            else:
                raise DeliveryError("the time ran out")
        while self._awaited and self._deadline.left():
            if not self._take_receipt(min(patience, self._deadline.left())):
                break

    def _send(self, number: int, entry: Entry) -> None:
        wants_receipt = entry.frame[0] == frame.FRAME_WANTING_RECEIPT
        if wants_receipt:
            frame_id = entry.frame[frame.ID_OFFSET : frame.HEADER_BYTES]
            receipt_topic = frame.receipt_topic(entry.fleet, frame_id)
            self._transport.subscribe(receipt_topic, self._deadline.left())
            self._awaited[receipt_topic] = number
        topic = frame.report_topic(entry.fleet, frame.partition(entry.frame))
        self._transport.publish(topic, entry.frame, self._deadline.left())
        if not wants_receipt:
            self._settle(number)
        while self._awaited and self._deadline.left() and self._take_receipt(0):
            pass

    def _take_receipt(self, timeout: float) -> bool:
        """Deal with the next message, and say whether there was one."""
        message = self._transport.receive(timeout)
        if message is None:
            return False
        topic, receipt = message
        if topic in self._awaited and receipt in (_COUNTED, _REFUSED):
            self._settle(self._awaited.pop(topic), "refused" if receipt == _REFUSED else "")
        return True

    def _settle(self, number: int, loss: str = "") -> None:
        self._settled += 1
        if not loss:
            self._outbox.remove(number)
            self._delivered += 1
            return
        with self._begin() as transaction:
            if self._outbox.remove(number):
                transaction.state.losses[loss] += 1
                transaction.save_changes()

    def _still_queued(self, numbers: list[int]) -> list[int]:
        return [number for number in self._outbox.numbers() if number <= numbers[-1]]

    def _gave_up(self, numbers: list[int], cause: str) -> DeliveryError:
        count = len(self._still_queued(numbers))
        frames = "1 frame stays" if count == 1 else f"{count} frames stay"
        return DeliveryError(f"{cause}; {frames} queued for the next flush")


def hang_up(transport: "Transport | None") -> None:
    """Close a transport, if it is one that has something to close."""
    close = getattr(transport, "close", None)
    if close:
        close()
