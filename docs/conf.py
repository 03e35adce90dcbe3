"""Sphinx's settings."""

from scrapy_frontiers import __version__

project = "scrapy-frontiers"
release = __version__
nitpicky = True
exclude_patterns = ["_build"]
highlight_language = "text"
html_theme = "furo"
html_show_copyright = False


def setup(app):
    kinds = {"setting": "setting", "reqmeta": "meta key", "signal": "signal", "stat": "stat"}
    for kind, name in kinds.items():
        app.add_object_type(kind, kind, indextemplate=f"pair: %s; {name}")
