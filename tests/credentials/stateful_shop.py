"""A seeded shop whose answers depend on cookies, on a login and on a token of the day."""

import json
import random
import secrets
from collections import Counter
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl, quote, urlsplit

from tests.server import Reply, html, redirect

#: Each with the share of the shops that have it.
TRAITS = {
    "jars": 0.4,  # a currency for each of two cookie jars
    "login": 0.6,  # with a form whose token must fit a cookie
    "lapse": 0.4,  # the login ends after so many requests, and the spider makes it again
    "expiry": 0.15,  # a cookie for a second
    "deletion": 0.4,
    "token": 0.5,
    "quotes": 0.4,  # each price is behind a form of its own
    "once": 0.3,  # a form for the archive, whose token is spoilt by the next view of it
    "wide": 0.3,  # its listings have 32 parameters
    "repeats": 0.3,  # or the same segment four times
    "sitemap": 0.4,
}


class StatefulShop:
    def __init__(self, seed):
        dice = random.Random(seed)
        self.traits = {name for name, share in TRAITS.items() if dice.random() < share}
        self.pages, self.page_size = dice.randint(3, 6), dice.randint(6, 12)
        self.day, self._login_length = 1, dice.randint(25, 60)
        self._uses = Counter()

    @property
    def arguments(self):
        return {"traits": ",".join(sorted(self.traits)), "api_token": f"token-of-day-{self.day}"}

    @property
    def has_archive(self):
        return "once" in self.traits and "jars" not in self.traits

    @property
    def size(self):
        return self.pages * self.page_size * (1 + ("jars" in self.traits)) + 9 * self.has_archive

    def __call__(self, hit):
        url = urlsplit(hit.path)
        fields = dict(parse_qsl(url.query) + parse_qsl(hit.body.decode()))
        jar = {k: each.value for k, each in SimpleCookie(hit.headers.get("Cookie", "")).items()}
        name, *rest = url.path.split("/")[1:]
        if "token" in self.traits and hit.headers.get("X-Api-Key") != self.arguments["api_token"]:
            return Reply(status=401)
        if name in ("start", "welcome", "login"):
            return getattr(self, f"_{name}")(hit, fields, jar)
        if url.path == "/sitemap.txt" and "sitemap" in self.traits:
            return "\n".join(f"http://{hit.headers['Host']}/product/{n}" for n in range(9))
        if name in ("archive", "day"):
            return getattr(self, f"_{name}")(fields, jar)
        if name not in ("list", "product", "quote"):
            return Reply(status=404)
        if not self._is_in(jar):
            return redirect(f"/login?next={quote(hit.path, safe='')}")
        reply = getattr(self, f"_{name}")(int(rest[-1]), fields, jar)
        return reply if isinstance(reply, Reply) else Reply(reply, seconds=0.01)

    def _is_in(self, jar):
        if "login" not in self.traits:
            return True
        if (visitor := jar.get("visitor")) not in self._uses:
            return False
        self._uses[visitor] += 1
        return "lapse" not in self.traits or self._uses[visitor] < self._login_length

    def _start(self, hit, fields, jar):
        cookies = [f"currency={fields['currency']}", f"csrf={secrets.token_hex(8)}"]
        cookies += ["sale=1; Max-Age=1"] * ("expiry" in self.traits)
        cookies += ["banner=1"] * ("deletion" in self.traits)
        return Reply(html("/welcome"), headers={"Set-Cookie": cookies})

    def _welcome(self, hit, fields, jar):
        headers, seconds = {"Set-Cookie": "banner=; Max-Age=0"}, 1.2 * ("expiry" in self.traits)
        links = [self._listing(0), *["/archive"] * self.has_archive]
        return Reply(html(*links, text="Welcome"), headers=headers, seconds=seconds)

    def _listing(self, page):
        query = "?" + "&".join(f"column{n}=1" for n in range(32)) if "wide" in self.traits else ""
        return f"/list{'/all' * 4 * ('repeats' in self.traits)}/{page}{query}"

    def _archive(self, fields, jar):
        self._ticket = secrets.token_hex(8)
        return _form("archive", "/day", ticket=self._ticket)

    def _day(self, fields, jar):
        if fields["ticket"] != self._ticket:
            return html(text="Bad ticket")
        item = {"sku": f"edition {fields['day']}"}
        return f"<pre>{json.dumps(item)}</pre>" if int(fields["day"]) % 9 < 3 else html(text="None")

    def _login(self, hit, fields, jar):
        if hit.method == "GET":
            return _form("login", "/login", csrf=jar.get("csrf"), next=fields["next"], password="")
        if (fields.get("csrf"), fields.get("password")) != (jar.get("csrf"), "amber-otter-lamp"):
            return Reply(status=403)
        self._uses[visitor := secrets.token_hex(8)] = 0
        return redirect(fields["next"], **{"Set-Cookie": f"visitor={visitor}"})

    def _list(self, page, fields, jar):
        products = range(page * self.page_size, (page + 1) * self.page_size)
        more = [self._listing(page + 1)] * (page + 1 < self.pages)
        return html(*(f"/product/{n}" for n in products), *more, text=f"Page {page}")

    def _product(self, number, fields, jar):
        if "quotes" in self.traits and "lapse" not in self.traits:
            return _form("quote", f"/quote/{number}", csrf=jar.get("csrf"))
        return self._price(number, jar)

    def _quote(self, number, fields, jar):
        return self._price(number, jar) if fields["csrf"] == jar.get("csrf") else Reply(status=403)

    def _price(self, number, jar):
        offers = sorted(jar.keys() & {"sale", "banner"})
        price = 10 + number + self.day * (number % 7 == 0) * ("token" not in self.traits)
        item = {"sku": f"{number} {jar.get('currency', 'USD')}", "price": price, "offers": offers}
        return f"<html><body><pre>{json.dumps(item)}</pre></body></html>"


def _form(name, action, **fields):
    inputs = "".join(f'<input name="{field}" value="{value}">' for field, value in fields.items())
    return f'<html><form id="{name}" method="post" action="{action}">{inputs}</form></html>'
