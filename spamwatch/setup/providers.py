"""The large providers: their servers, and what they take in place of the usual password."""

from typing import NamedTuple

from spamwatch.errors import SpamwatchError

OAUTH_ONLY = "takes only OAuth, and no password; give --token-command, with a program that prints a token"


class Provider(NamedTuple):
    name: str
    host: str
    domains: str  # of its users' addresses
    exchangers: str  # the domains of the hosts that receive mail for its customers' own domains
    advice: str = ""  # where to get the secret that it wants
    user: str = "%EMAILADDRESS%"
    takes_passwords: bool = True


PROVIDERS = (
    Provider(
        "Gmail",
        "imap.gmail.com",
        "gmail.com googlemail.com",
        "google.com googlemail.com",
        "an app password. Turn on 2-Step Verification, and make one at https://myaccount.google.com/apppasswords",
    ),
    Provider(
        "Microsoft",
        "outlook.office365.com",
        "outlook.com hotmail.com live.com msn.com",
        "outlook.com mx.microsoft",
        takes_passwords=False,
    ),
    Provider(
        "Yahoo",
        "imap.mail.yahoo.com",
        "yahoo.com ymail.com rocketmail.com",
        "yahoodns.net",
        "an app password. Make one under Account Security, at https://login.yahoo.com/account/security",
    ),
    Provider(
        "AOL",
        "imap.aol.com",
        "aol.com aim.com",
        "",
        "an app password. Make one under Account Security, at https://login.aol.com/account/security",
    ),
    Provider(
        "iCloud",
        "imap.mail.me.com",
        "icloud.com me.com mac.com",
        "",  # with a domain of one's own, the address does not tell the user's name
        "an app-specific password. Make one under Sign-In and Security, at https://account.apple.com",
        user="%EMAILLOCALPART%",
    ),
    Provider(
        "Fastmail",
        "imap.fastmail.com",
        "fastmail.com fastmail.fm",
        "messagingengine.com",
        "an app password. Make one in its settings, under Privacy & Security",
    ),
    Provider(
        "QQ",
        "imap.qq.com",
        "qq.com foxmail.com vip.qq.com",
        "",
        "an authorisation code (授权码). You get one on turning IMAP on, in the settings at https://mail.qq.com",
    ),
    *(
        Provider(
            "NetEase",
            f"imap.{domain}",
            domain,
            "",
            f"an authorisation code (授权码). You get one on turning IMAP on, in the settings at https://mail.{domain}",
        )
        for domain in ("163.com", "126.com", "yeah.net")
    ),
)


def by_domain(domain: str) -> Provider | None:
    return next((one for one in PROVIDERS if domain in one.domains.split()), None)


def by_exchanger(host: str) -> Provider | None:
    return next((one for one in PROVIDERS for end in one.exchangers.split() if host.endswith(f".{end}")), None)


def by_host(host: str) -> Provider | None:
    return next((one for one in PROVIDERS if one.host == host), None)


def refuse_if_oauth_only(host: str) -> None:
    if (provider := by_host(host)) and not provider.takes_passwords:
        raise SpamwatchError(f"{provider.name} ({host}) {OAUTH_ONLY}")
