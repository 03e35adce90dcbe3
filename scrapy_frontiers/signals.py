"""Signals that the frontier sends through ``crawler.signals``."""

#: Sent, with ``spider``, before finished pages are stored as done. A pipeline
#: that batches items writes them out here. Handlers may be asynchronous.
checkpoint = object()

#: Sent once, with ``response`` and ``spider``, when a page that an earlier visit
#: fetched answers 404 or 410. ``url`` is the page's.
page_gone = object()

#: Send this one yourself, with ``host``, to have no more pages of that host fetched in this job.
retire_host = object()

#: Sent, with ``url``, ``target`` and ``spider``, when a page that an earlier visit fetched
#: has become a redirect, or redirects to another place than before.
page_redirected = object()

#: Sent, with ``spider`` and the fields of a line in the change file, once the job has stored
#: that an item is new, changed or removed. Handlers may be asynchronous.
item_changed = object()

#: Sent, with ``host``, ``url`` and ``spider``, when a host is found to refuse the crawl.
#: ``url`` is one of the pages that it refused.
host_blocked = object()
