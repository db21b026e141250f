"""Whether a board takes an append. No I/O: a store loads a `Draft`, applies a batch, saves it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from boardkit.server.model import Append, Board, Page, Producer, Receipt
from boardkit.server.offsets import Offset
from boardkit.server.refusal import Refusal


class Stored(NamedTuple):
    end: Offset
    body: bytes
    key: str | None


def too_long(cap_chars: int) -> Refusal:
    reason = f"This append is past the board's cap of {cap_chars} characters."
    return Refusal(413, reason, {"board-cap": str(cap_chars)})


def board_full(board_bytes: int) -> Refusal:
    # Not 413, which would tell a client that a smaller append could succeed.
    return Refusal(403, f"This board has reached its limit of {board_bytes} bytes; start another.")


@dataclass
class Draft:
    """A board inside a transaction, with the keys and producers that its batch mentions."""

    board: Board
    by_key: dict[str, Stored]
    producers: dict[str, Producer]
    board_bytes: int | None
    new_appends: list[Stored] = field(default_factory=list)
    new_producers: dict[str, Producer] = field(default_factory=dict)

    def apply(self, append: Append) -> Receipt:
        """Take `append`, or find it already taken, or raise `Refusal` and change nothing."""
        if append.body and append.media_type != self.board.media_type:
            raise Refusal(409, f"This board holds {self.board.media_type}; send that type.")
        if receipt := self._repeat_of_key(append) or self._repeat_of_producer(append):
            return receipt
        if self.board.closed:
            return self._already_closed(append)
        self._check_producer_order(append.producer)
        self._check_conditions(append)
        return self._take(append)

    def news_since(self, start: Offset) -> Page:
        body = b"".join(stored.body for stored in self.new_appends)
        return Page(self.board, start, self.board.tail, body)

    def _repeat_of_key(self, append: Append) -> Receipt | None:
        first = self.by_key.get(append.key) if append.key else None
        if first is None:
            return None
        if first.body != append.body:
            raise Refusal(422, "This Idempotency-Key was already used with another body.")
        return Receipt(first.end, False, append.producer, self.board.closed)

    def _last_of(self, producer: Producer) -> Producer | None:
        # A key doubles as the record of a producer of the same name at epoch 0, sequence 0.
        implied = Producer(producer.id, 0, 0) if producer.id in self.by_key else None
        return self.producers.get(producer.id, implied)

    def _repeat_of_producer(self, append: Append) -> Receipt | None:
        if append.producer is None or (last := self._last_of(append.producer)) is None:
            return None
        if append.producer.epoch < last.epoch:
            reason = f"This producer has moved on to epoch {last.epoch}."
            raise Refusal(403, reason, {"producer-epoch": str(last.epoch)})
        if append.producer.epoch == last.epoch and append.producer.seq <= last.seq:
            return Receipt(self.board.tail, False, last, self.board.closed)
        return None

    def _already_closed(self, append: Append) -> Receipt:
        if append.body or append.producer:
            headers = {"stream-closed": "true", "stream-next-offset": str(self.board.tail)}
            raise Refusal(409, "This board is closed.", headers)
        return Receipt(self.board.tail, False, None, True)

    def _check_producer_order(self, producer: Producer | None) -> None:
        if producer is None:
            return
        last = self._last_of(producer)
        if last and producer.epoch > last.epoch:
            if producer.seq != 0:
                raise Refusal(400, "A new Producer-Epoch starts at Producer-Seq 0.")
            return
        expected = last.seq + 1 if last else 0
        if producer.seq != expected:
            headers = {
                "producer-expected-seq": str(expected),
                "producer-received-seq": str(producer.seq),
            }
            raise Refusal(409, f"This producer's next Producer-Seq is {expected}.", headers)

    def _check_conditions(self, append: Append) -> None:
        tail, last_seq = self.board.tail, self.board.stream_seq
        if append.past_cap is not None:
            raise too_long(append.past_cap)
        if append.if_match is not None and not {"*", str(tail)}.intersection(append.if_match):
            reason = "The board's tail is not the offset in If-Match."
            raise Refusal(412, reason, {"stream-next-offset": str(tail)})
        if append.stream_seq and last_seq and append.stream_seq <= last_seq:
            raise Refusal(409, "Stream-Seq must sort after the last one on this board.")
        if self.board_bytes and tail.position + len(append.body) > self.board_bytes:
            raise board_full(self.board_bytes)

    def _take(self, append: Append) -> Receipt:
        end = self.board.tail.after(append.body)
        if append.body:
            stored = Stored(end, append.body, append.key)
            self.new_appends.append(stored)
            if append.key:
                self.by_key[append.key] = stored
        if (producer := append.producer) and producer != self._last_of(producer):
            self.producers[producer.id] = self.new_producers[producer.id] = producer
        self.board = self.board._replace(
            tail=end, stream_seq=append.stream_seq or self.board.stream_seq, closed=append.close
        )
        return Receipt(end, True, producer, append.close)
