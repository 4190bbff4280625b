"""Where the brokers are and how to talk to them, checked before any data moves."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from sp.errors import PipelineError
from sp.operators import logins
from sp.operators.first_contact import FirstContact
from sp.operators.options import check_choice
from sp.secrecy import hidden
from sp.units import Duration, seconds

Library = Literal["confluent-kafka", "kafka-python"]

_POSITIONS = "positions are kept in the checkpoint"
_TRANSACTIONS = "output is published in transactions"
_CALLBACKS = "the connector handles the client's errors and logs"
#: Options that the guarantees rest on, under each of their names, and why.
_RESERVED = {
    "bootstrap.servers": "pass brokers=",
    "metadata.broker.list": "pass brokers=",
    "group.id": "pass group= to from_kafka",
    "auto.offset.reset": "pass start= or on_data_loss= to from_kafka",
    "isolation.level": "only committed messages are read",
    "allow.auto.create.topics": "a misspelt topic must be an error",
    "enable.auto.commit": _POSITIONS,
    "auto.commit.enable": _POSITIONS,
    "enable.auto.offset.store": _POSITIONS,
    "enable.partition.eof": _POSITIONS,
    "transactional.id": "it is made from the names of the run, the writer and the topic",
    "enable.idempotence": _TRANSACTIONS,
    "acks": _TRANSACTIONS,
    "request.required.acks": _TRANSACTIONS,
    "queue.buffering.max.messages": _TRANSACTIONS,
    "queue.buffering.max.kbytes": _TRANSACTIONS,
    "default.topic.config": "pass its entries as options of their own",
    "delivery.report.only.error": _CALLBACKS,
    "on_delivery": _CALLBACKS,
    "error_cb": _CALLBACKS,
    "logger": _CALLBACKS,
}
_SECRET = re.compile(r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.config")
#: Options that decide who is given a credential, and how it travels.
_SECURITY = re.compile(r"security|sasl|ssl|https|oauth|plugin|(resolve|connect|socket)_cb")


class Settings:
    def __init__(
        self,
        brokers: str | Sequence[str] | None,
        options: Mapping[str, Any] | None,
        connect_timeout: Duration,
        client: Library | None,
        connection: str | None = None,
    ) -> None:
        check_choice(client, "client", Literal[Library, None])
        self.client = client
        self.options, self._connection = _allowed(options or {}), connection
        own = {"brokers": brokers} | {o: True for o in self.options if _SECURITY.search(o)}
        if not logins.uses_connection(connection, own):
            self.brokers = _addresses(brokers)
        self.connect_seconds = seconds(connect_timeout, "connect_timeout")

    def looked_up(self) -> Self:
        if self._connection is None:
            return self
        found = copy.copy(self)
        with logins.saved(self._connection, ["kafka"], None) as saved:
            found.brokers = _addresses(logins.bare_url(saved).partition("://")[2])
            own = {o: value for o, value in saved.options.items() if o not in ("user", "password")}
            if saved.user or saved.password:
                own |= {"sasl.username": saved.user or "", "sasl.password": saved.password or ""}
            if "sasl.password" in own:
                own.setdefault("security.protocol", "SASL_SSL")
                own.setdefault("sasl.mechanism", own.pop("sasl.mechanisms", "PLAIN"))
            found.options = _allowed(own) | self.options
        return found

    def redact(self, text: str) -> str:
        """Hide the secrets that a client's own messages may quote."""
        secrets = (value for option, value in self.options.items() if _SECRET.search(option))
        return hidden(text, (str(secret) for secret in secrets if secret))

    def first_contact(self, resumed: bool) -> FirstContact:
        return FirstContact(self.connect_seconds, resumed, "brokers= and the security options")


def topic_name(topic: object) -> str:
    if not (isinstance(topic, str) and re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic)):
        raise PipelineError(
            f"{topic!r} is not a Kafka topic's name, which is letters, digits, '.', '_' and '-'; "
            "the topic comes first and the brokers second"
        )
    return topic


def _addresses(brokers: object) -> str:
    parts = brokers.split(",") if isinstance(brokers, str) else brokers
    if isinstance(parts, Sequence) and parts:
        addresses = [str(part).strip() for part in parts]
        if all(re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?", each) for each in addresses):
            return ",".join(addresses)
    # The value is not quoted: it may be a URL with a password in it.
    raise PipelineError(
        'brokers= must be "host:port", or several in a list or joined by commas; the protocol '
        "and credentials go in options="
    )


def _allowed(options: object) -> dict[str, Any]:
    if not (isinstance(options, Mapping) and all(isinstance(name, str) for name in options)):
        raise PipelineError('options= must be a dict such as {"security.protocol": "SSL"}')
    for option in options:
        if why := _RESERVED.get(option.removeprefix("topic.")):
            raise PipelineError(f"the Kafka option {option!r} cannot be set: {why}")
    return dict(options)
