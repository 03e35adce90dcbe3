"""Cookies, tokens and logins, as one uninterrupted process would have them."""
