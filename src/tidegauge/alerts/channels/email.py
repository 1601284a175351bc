"""Email over SMTP, with the chart inline."""

import re
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from html import escape
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, FilePath, field_validator, model_validator

from tidegauge.alerts.channels.base import Channel, Envelope, Receipt, Secret, Text
from tidegauge.alerts.failures import BusyError, DeliveryError, RefusedError
from tidegauge.alerts.message import Message, cut

TIMEOUT = 30
_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def _address(text: str) -> str:
    if not text.isprintable() or not re.fullmatch(r"[!-~]+@[\w.-]+", parseaddr(text)[1]):
        raise ValueError(f'"{text}" is not an email address')
    return text


Address = Annotated[Text, AfterValidator(_address)]


class Email(Channel):
    shorthand = "to"

    to: list[Address] = Field(min_length=1)
    sender: Address = Field(alias="from")
    host: Text
    port: int | None = Field(None, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] | None = None
    """`tls` on port 465 and `starttls` on any other, if left out."""
    user: Text | None = None
    password: Secret | None = None
    oauth_token: Secret | None = None
    ca_file: FilePath | None = None

    @field_validator("to", mode="before")
    @classmethod
    def _several(cls, value: Any) -> Any:
        return re.split("[,;]", value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.user) != bool(self.password or self.oauth_token):
            raise ValueError("a login needs a user, and a password or an oauth_token")
        return self

    @property
    def address(self) -> str:
        return ", ".join(sorted(self.to))

    @property
    def place(self) -> str:
        return self.address

    @property
    def takes_files(self) -> bool:
        return True

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        mail = self._mail(message, envelope)
        recipients = [parseaddr(address)[1] for address in self.to]
        try:
            refused = self._submit(mail, recipients)
        except smtplib.SMTPRecipientsRefused as error:
            busy = any(code < 500 for code, _ in error.recipients.values())
            raise (BusyError if busy else DeliveryError)(_refusal(error.recipients)) from None
        except smtplib.SMTPAuthenticationError as error:
            raise DeliveryError(f"login refused ({error.smtp_code}). Check the user.") from None
        except smtplib.SMTPResponseException as error:
            final = RefusedError if isinstance(error, smtplib.SMTPDataError) else DeliveryError
            problem = _reply(error.smtp_code, error.smtp_error)
            raise (BusyError if error.smtp_code < 500 else final)(f"SMTP {problem}.") from None
        except (smtplib.SMTPNotSupportedError, ssl.SSLError) as error:
            raise DeliveryError(f"{error} Check port, security and ca_file.") from None
        except UnicodeError:
            raise DeliveryError("SMTP takes only ASCII in a host, user or password.") from None
        except OSError as error:
            kind = DeliveryError if "timed out" in str(error) else BusyError
            raise kind(f"cannot connect to {self.host}: {error}.") from None
        return Receipt(problem=_refusal(refused) if refused else None)

    def _submit(self, mail: EmailMessage, recipients: list[str]) -> dict[str, tuple[int, bytes]]:
        security = self.security or ("tls" if self.port == 465 else "starttls")
        port = self.port or _PORTS[security]
        # Without a context of ours, smtplib verifies no certificate.
        context = ssl.create_default_context(cafile=self.ca_file)
        with closing(
            smtplib.SMTP_SSL(self.host, port, timeout=TIMEOUT, context=context)
            if security == "tls"
            else smtplib.SMTP(self.host, port, timeout=TIMEOUT)
        ) as server:
            if security == "starttls":
                server.starttls(context=context)
            server.ehlo_or_helo_if_needed()
            if self.oauth_token:
                login = f"user={self.user}\1auth=Bearer {self.oauth_token.get_secret_value()}\1\1"
                server.auth("XOAUTH2", lambda challenge=None: "" if challenge else login)
            elif self.user and self.password:
                server.login(self.user, self.password.get_secret_value())
            refused = server.send_message(mail, parseaddr(self.sender)[1], recipients)
            with suppress(OSError):  # The mail is taken, however the server says goodbye.
                server.quit()
        return refused

    def _mail(self, message: Message, envelope: Envelope) -> EmailMessage:
        mail = EmailMessage()
        # An encoded word in a subject is decoded, and could then add a header.
        mail["Subject"] = cut(message.title, 200).replace("=?", "= ?")
        mail["From"], mail["To"] = self.sender, ", ".join(self.to)
        mail["Date"] = formatdate(usegmt=True)
        mail["Message-ID"] = f"<{envelope.id}@tidegauge>"
        mail["Auto-Submitted"] = "auto-generated"
        if not envelope.opens:
            mail["In-Reply-To"] = mail["References"] = f"<{envelope.thread}@tidegauge>"
        chart = envelope.chart()
        mail.set_content(f"{message.title}\n\n{message.text}", cte="quoted-printable")
        mail.add_alternative(_html(message, bool(chart)), subtype="html", cte="quoted-printable")
        if chart:
            page: Any = mail.get_body(("html",))
            page.add_related(chart, "image", "png", cid="<chart@tidegauge>", disposition="inline")
        if report := envelope.report:
            mail.add_attachment(report.content, "text", "html", filename=report.name)
        return mail


def _reply(code: int, text: bytes | str) -> str:
    return cut(f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}", 200)


def _refusal(refused: dict[str, tuple[int, bytes]]) -> str:
    return f"refused for {', '.join(f'{to} ({_reply(*why)})' for to, why in refused.items())}."


def _html(message: Message, chart: bool) -> str:
    cell = 'style="text-align:left;vertical-align:top;padding:2px 12px 2px 0"'
    facts = "".join(
        f"<tr><th {cell}>{name}</th><td {cell}>{escape(value)}</td></tr>"
        for name, value in message.facts.items()
    )
    image = '<p><img src="cid:chart@tidegauge" alt="Chart" width="600" style="max-width:100%"></p>'
    links = (f'<a href="{escape(url)}">{name}</a>' for name, url in message.links.items())
    return (
        '<div style="font:15px/1.4 sans-serif;max-width:640px">'
        f'<h2 style="font-size:18px">{escape(message.title)}</h2><table>{facts}</table>'
        f"{image if chart else ''}<p>{'<br>'.join(map(escape, message.listing))}</p>"
        f"<p>{' · '.join(links)}</p></div>"
    )
