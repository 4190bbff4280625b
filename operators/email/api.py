"""`to_email`."""

from collections.abc import Sequence
from typing import Literal, Unpack

from sp.errors import PipelineError
from sp.operators.email.addresses import Recipients, fixed_mailbox
from sp.operators.email.attachments import Attachment
from sp.operators.email.composer import Composer
from sp.operators.email.html import html_template
from sp.operators.email.server import Options, Server
from sp.operators.email.templates import Template
from sp.operators.email.writer import EmailWriter, Per
from sp.operators.options import check_choice, names_of
from sp.protocols import Writer
from sp.units import Size, byte_count

Addresses = str | Sequence[str]


def to_email(
    to: Addresses,
    *,
    subject: str,
    body: str = "",
    html: str | None = None,
    attach: str | None = "rows.csv",
    per: Per | None = None,
    by: str | Sequence[str] = (),
    sender: str | None = None,
    cc: Addresses = (),
    bcc: Addresses = (),
    reply_to: Addresses = (),
    max_size: Size = "20MB",
    **options: Unpack[Options],
) -> Writer:
    """Send a message `per` row, group, window or run, with its rows attached, after their commit.

    By default that is one for each group if there is a `by`, else for each window if one comes
    before, else for the run. In the addresses, `subject`, `body`, `html` and `attach`, `{field}`
    stands for a field that all of the message's rows agree on, `{#rows}` for their number and
    `{#window}` for their window's start. `attach` ends in .csv, .xlsx, .json or .jsonl.

    Delivery is at least once: a crash may repeat one message, with the same Message-ID.

    Give `connection`, or `server` as `"host:port"` with `username`, `password` and `tls` (`True`,
    `False`, a CA certificate's path or an `ssl.SSLContext`). The other options are `timeout`,
    `connect_timeout`, `max_wait` and `name`.
    """
    groups = tuple(names_of(by, "by"))
    check_choice(per, "per", Literal[Per, None])
    if per is not None and (per == "group") != bool(groups):
        raise PipelineError('per="group" and by= go together')
    writer = EmailWriter(name=options.get("name"))
    writer.server, writer.per, writer.by = Server(**options), per, groups
    if sender is None and options.get("connection") is None:
        raise PipelineError("to_email needs sender=, the address that the mail comes from")
    writer.sender = None if sender is None else fixed_mailbox(sender, "sender")
    writer.composer = Composer(
        Recipients({"to": to, "cc": cc, "bcc": bcc, "reply_to": reply_to}),
        Template(subject, "subject"),
        Template(body, "body"),
        None if html is None else html_template(html),
        None if attach is None else Attachment(attach),
        byte_count(max_size, "max_size"),
    )
    writer.subject = to if isinstance(to, str) else ",".join(to)
    return writer
