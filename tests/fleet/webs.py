"""Sites on several hosts. A page's path names its host, so one server can answer for all."""

import random

from tests.server import Reply, html


def url(site, host, name):
    return site.url(f"/{host}/{name}", f"shop{host}.test")


def web(site, hosts, size, seed=0, seconds=0.0):
    """Each host is a binary tree, which only links from other hosts lead to."""
    dice, pages = random.Random(seed), {}
    for host in range(hosts):
        for number in range(size):
            links = [url(site, host, n) for n in (2 * number + 1, 2 * number + 2) if n < size]
            links.append(url(site, dice.randrange(hosts), dice.randrange(1, size)))
            links.append(url(site, host + 1, 0) if host + 1 < hosts else url(site, 0, 1))
            # Only this page knows of its leaf, so the loss of that one link would show.
            other = dice.randrange(hosts)
            pages[f"/{other}/leaf-{host}-{number}"] = f"<html>owl {host} {number}"
            links.append(url(site, other, f"leaf-{host}-{number}"))
            pages[f"/{host}/{number}"] = html(*links, text=f"owl {host} {number}")
    site.pages = {path: Reply(body, seconds=seconds) for path, body in pages.items()}
    return url(site, 0, 0)
