"""What librdkafka's handles share: configuration, logs, and the meaning of errors."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from sp.errors import ConnectorError, PipelineError, Unavailable
from sp.operators.kafka.client import Refused
from sp.operators.kafka.settings import Settings

T = TypeVar("T")

_DEFAULTS = {
    "client.id": "sp",
    "enable.metrics.push": False,
    "socket.keepalive.enable": True,
    "reconnect.backoff.max.ms": 1000,
    "retry.backoff.ms": 20,
}
_BAD_RECORD = {
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError._INVALID_DIFFERENT_RECORD,
}
_PERMANENT = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_GROUP_ID,
    KafkaError.OFFSET_METADATA_TOO_LARGE,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._INVALID_ARG,
}
# A broker that dies during a handshake gives the same error codes as one that says no.
_DENIED = re.compile(
    r"SASL authentication error: (?!.*Local: )|Unsupported SASL mechanism"
    r"|certificate verify failed|alert (bad certificate|certificate|unknown ca)"
)


class Link:
    """Makes a handle, and remembers what it reported in the background."""

    def __init__(self, settings: Settings, log: logging.Logger) -> None:
        self.settings, self._log = settings, log
        self._denial: str | None = None
        self._trouble: str | None = None

    def make(
        self,
        handle: Callable[[dict[str, Any]], T],
        defaults: Mapping[str, Any] = {},
        fixed: Mapping[str, Any] = {},
    ) -> T:
        config = {**_DEFAULTS, **defaults, **self.settings.options, **fixed}
        config["bootstrap.servers"] = self.settings.brokers
        config["allow.auto.create.topics"] = False
        try:
            return handle({**config, "error_cb": self._on_error, "logger": self})
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0]
            reason = self.settings.redact(cause.str() if isinstance(cause, KafkaError) else cause)
            raise PipelineError(f"the Kafka client refuses options=: {reason}") from None

    def log(self, level: int, template: str, *arguments: object) -> None:
        """The client's logger. What matters also comes as an error, so the rest is detail."""
        if self._log.isEnabledFor(logging.DEBUG):
            self._log.debug("%s", self.settings.redact(template % arguments))

    def raise_if_denied(self) -> None:
        if self._denial is not None:
            user = self.settings.options.get("sasl.username")
            whom = f"as {user!r} " if user else ""
            raise ConnectorError(
                f"cannot sign in {whom}to Kafka at {self.settings.brokers}: {self._denial}"
            )

    def translate(self, error: KafkaError, doing: str) -> ConnectorError:
        self.raise_if_denied()
        text = f"Kafka at {self.settings.brokers}: cannot {doing}: {error.str()}"
        text = self.settings.redact(text)
        if error.code() in _BAD_RECORD:
            return Refused(text)
        if error.code() in _PERMANENT:
            return ConnectorError(text)
        trouble, self._trouble = self._trouble, None
        return Unavailable(f"{text} ({trouble})" if trouble else text)

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self.translate(error.args[0], what) from None

    def _on_error(self, error: KafkaError) -> None:
        # A refusal never quotes a secret, and hiding a word of it would give a weak one away.
        if _DENIED.search(text := error.str()):
            self._denial = text
        elif error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = self.settings.redact(text)
