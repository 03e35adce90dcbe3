"""Signals between the parts of this package. The public ones are in ``signals``."""

#: Sent, with ``Guards``, so that the guards can work with the frontier.
frontier_opened = object()

#: Sent, with a ``Standalone``, by the first guard to find that the crawl has no frontier.
standalone_opened = object()
